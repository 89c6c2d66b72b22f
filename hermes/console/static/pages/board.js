import { h } from "../dom.js";
import { brief } from "../format.js";
import { markdown } from "../markdown.js";
import { action, badge, card, empty, link, table, titled } from "../parts.js";

export const title = "Board";

const COLUMNS = {
  "To do": ["todo", "ready"],
  "Under way": ["running", "review"],
  "Needs you": ["blocked", "dead"],
  Done: ["done"],
};
const DONE_SHOWN = 20;

export function draw({ tasks, goals, details }, query) {
  const add = action(
    "Add a task",
    "board/add",
    {},
    { question: "What is to be done?", field: "text", kind: "primary" },
  );
  const chosen = details && tasks.find((task) => String(task.id) === query.task);
  const columns = h(
    ".columns",
    Object.entries(COLUMNS).map(([name, states]) =>
      column(
        name,
        tasks.filter((task) => states.includes(task.state)),
      ),
    ),
  );
  const open = goals.filter((goal) => !["done", "cancelled"].includes(goal.state));
  if (chosen)
    return card(
      chosen.title,
      h(".details", markdown(details)),
      taskButtons(chosen),
      h("a.button", { href: "#board" }, "Back to the board"),
    );
  return [
    card(
      "Tasks",
      tasks.length
        ? columns
        : empty("board", "The board is empty", "Add a task, or set a goal in the chat with /goal."),
      add,
    ),
    open.length > 0 &&
      card(
        "Goals",
        table(
          open,
          ["Goal", (goal) => titled(`#${goal.id} ${goal.title}`, goal.note.slice(0, 300))],
          ["State", (goal) => badge(goal.state)],
          ["Tasks done", (goal) => progress(tasks.filter((task) => task.goal === goal.id))],
          ["Tokens", (goal) => brief(goal.tokens), "right"],
          ["", goalButtons, "actions"],
        ),
      ),
  ];
}

function column(name, tasks) {
  const shown =
    name === "Done"
      ? tasks.toSorted((a, b) => b.updated_at - a.updated_at).slice(0, DONE_SHOWN)
      : tasks;
  return h(".column", h("h3", name, h("small", tasks.length)), shown.map(ticket));
}

function ticket({ id, title, state, lane, goal, needs, note }) {
  const facts = [
    `#${id}`,
    lane,
    goal && `goal ${goal}`,
    state === "todo" && needs.length && `after #${needs.join(", #")}`,
  ];
  const content = [
    titled(title, note.slice(0, 140)),
    h("footer", h("small", facts.filter(Boolean).join(" · ")), badge(state)),
  ];
  const element = link(content, "board", { task: id });
  element.className = "card ticket";
  return element;
}

function taskButtons({ id, state }) {
  return [
    state === "blocked" && action("Release", "board/release", { id }, { kind: "primary" }),
    state === "dead" && action("Retry", "board/retry", { id }, { kind: "primary" }),
    !["blocked", "dead", "done"].includes(state) && action("Block", "board/block", { id }),
    action(
      "Drop",
      "board/drop",
      { id },
      { question: `Take task ${id} off the board?`, kind: "danger" },
    ),
  ];
}

function progress(tasks) {
  return `${tasks.filter((task) => task.state === "done").length} of ${tasks.length}`;
}

function goalButtons({ id, state, stops }) {
  return [
    state === "running"
      ? action("Pause", "board/pause", { id })
      : action("Resume", "board/resume", { id, stop: stops }),
    action(
      "Cancel goal",
      "board/cancel",
      { id },
      { question: `End goal ${id} and its tasks?`, kind: "danger" },
    ),
  ];
}
