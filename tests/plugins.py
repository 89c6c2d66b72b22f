def install(home, name, code):
    """Put a plugin in the home. A name such as `a/__init__` makes a folder."""
    path = home.plugins / f"{name}.py"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(code)
