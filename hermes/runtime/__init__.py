"""The runtime, which joins the parts and runs them."""
