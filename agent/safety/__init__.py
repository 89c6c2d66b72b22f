"""The limits on a tool call, which hold whatever the model was told.

A turn is *tainted* once the model can see untrusted text, such as a web page, which may hold a
prompt injection.
"""
