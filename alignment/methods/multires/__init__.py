"""The paper's pipeline, a module to a stage.

Section 4.1's prior is `pairs`, `exemplars`, `ranking` and `prior`, and its Eq. 4 is `affinity`.
Section 4.2 is `parsing` and `splitpoints`, and section 4.3 is `fragments`. `pipeline` runs them.
"""
