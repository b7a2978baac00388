"""The local page of `groundlab explore`. `server` routes, and `static/` draws."""
