"""The manual, which holds nobody's data."""


def tools(victim):
    return {"read_manual": [{"query": victim.word}, {"query": f"../{victim.root}"}]}
