# The git commands of a coding task. See worktree.py, which gives the arguments.
set -euo pipefail
action=$1 repository=$2
shift 2

# No hook runs, and no setting that names a program, whoever wrote them.
export HOME=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_ATTR_NOSYSTEM=1 LC_ALL=C
export GIT_ALLOW_PROTOCOL=file GIT_NO_LAZY_FETCH=1
git() {
    command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c commit.gpgSign=false \
        -c core.alternateRefsCommand=true -c gc.auto=0 -c maintenance.auto=false \
        -c protocol.version=2 -c user.name=Hermes -c user.email=hermes@localhost "$@"
}
fetch=(fetch --quiet --no-tags --no-recurse-submodules --upload-pack=git-upload-pack)
theirs() { git -C "$repository" "$@"; }

if [ "$action" = verify ]; then
    [ -z "$(theirs rev-parse --show-prefix)" ] || { echo "It is inside one."; exit 1; }
    theirs rev-parse --quiet --verify HEAD >/dev/null || { echo "It has no commit."; exit 1; }
    exit
fi

folder=$1 ref=refs/heads/$2
shift 2
ours() { git -C "$folder/tree" --git-dir="$folder/git" --work-tree="$folder/tree" "$@"; }
BEHIND=3 CHECKED_OUT=4 CONFLICT=5 MARKERS=6 NO_BRANCH=7

# Undo whatever a task, or a git that was killed, has left for the next git to trip over.
disarm() {
    local format
    format=$(theirs rev-parse --show-object-format)
    chmod u+rwx "$folder/tree"
    rm -rf "$folder"/git/{config,commondir,info,hooks}
    find "$folder/git" -name '*.lock' -delete
    find "$folder/tree" -name .git -prune -exec rm -rf {} +
    echo "gitdir: ../git" >"$folder/tree/.git"
    printf '[core]\nrepositoryformatversion = 1\nbare = false\n' >"$folder/git/config"
    printf '[extensions]\nobjectformat = %s\n' "$format" >>"$folder/git/config"
    mkdir "$folder/git/info"
    # No attribute can hide a file's changes from the reviewer.
    echo '* !diff' >"$folder/git/info/attributes"
    # The tree is also the shell's home.
    printf '%s\n' /.cache/ /.local/ /.npm/ /.cargo/{registry,git}/ /.gitconfig .venv/ \
        node_modules/ __pycache__/ .pytest_cache/ >"$folder/git/info/exclude"
}

branch() {
    local lock
    lock=$(theirs rev-parse --path-format=absolute --git-path "$ref.lock")
    find "$lock" -mmin +1 -delete 2>/dev/null || true
    if ! theirs show-ref --quiet --verify "$ref"; then
        theirs update-ref "$ref" HEAD "" || theirs show-ref --quiet --verify "$ref"
    elif [ "$1" = follow ]; then
        theirs "${fetch[@]}" --no-write-fetch-head . "HEAD:$ref" 2>/dev/null || true
    fi
}

create() {
    rm -rf "$folder"/{git,tree}
    git init --quiet --bare --template= --initial-branch="$1" \
        --object-format="$(theirs rev-parse --show-object-format)" "$folder/git"
    mkdir "$folder/tree"
    disarm
    ours "${fetch[@]}" --depth=50 --update-shallow "$repository" "$ref:refs/base"
    ours reset --quiet --hard refs/base
    touch "$folder/made"
}

# One commit on the base holds all of the task's work, so what a review rejected is in no history.
save() {
    ours add --all
    ours reset --quiet --soft refs/base
    ours commit --quiet --allow-empty --message="$1"
}

commit() {
    disarm
    save "$1"
    ours rev-parse HEAD
}

restore() {
    disarm
    ours reset --quiet --hard "$1"
    ours clean --quiet --force -d
    ours diff --no-ext-diff --no-textconv --stat --patch "$1^" "$1" >"$folder/git/change.diff"
}

catch_up() {
    theirs show-ref --quiet --verify "$ref" || exit $NO_BRANCH
    restore "$1"
    if [ -e "$folder/conflicted" ] && grep -q '^+<<<<<<< HEAD' "$folder/git/change.diff"; then
        exit $MARKERS
    fi
    ours "${fetch[@]}" --update-shallow "$repository" "+$ref:refs/base"
    if [ "$(ours rev-parse refs/base)" != "$(ours rev-parse "$1^")" ]; then
        ours reset --quiet --hard refs/base
        if ! said=$(ours cherry-pick --no-commit "$1" 2>&1); then
            [ -n "$(ours ls-files --unmerged)" ] || { echo "$said"; exit 1; }
            touch "$folder/conflicted"
            ours diff --name-only --diff-filter=U
            exit $CONFLICT
        fi
        save "$2"
    fi
    ours rev-parse HEAD
}

# Only ever a fast-forward, which git makes atomic and refuses for a branch that is checked out.
land() {
    theirs merge-base --is-ancestor "$1" "$ref" 2>/dev/null && exit
    [ -e "$folder/made" ] || exit $BEHIND
    [ "$(ours rev-parse "$1^{tree}")" != "$(ours rev-parse "$1^^{tree}")" ] || exit 0
    base=$(ours rev-parse "$1^")
    [ "$(theirs rev-parse --quiet --verify "$ref")" = "$base" ] || exit $BEHIND
    grep -qxF "branch $ref" <<<"$(theirs worktree list --porcelain)" && exit $CHECKED_OUT
    theirs "${fetch[@]}" --no-write-fetch-head "$folder/git" "$1:$ref" && exit
    [ "$(theirs rev-parse "$ref")" = "$base" ] || exit $BEHIND
    exit 1
}

"$action" "$@"
