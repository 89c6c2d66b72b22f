def skill_text(name, description="Say which ferns need water.", body="Count the fronds."):
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"


def put_skill(root, name, **parts):
    folder = root / name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_text(skill_text(folder.name, **parts))
    return folder
