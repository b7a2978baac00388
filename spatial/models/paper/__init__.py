"""The value-map network of Janner et al. (2018), and the baselines of their paper."""
