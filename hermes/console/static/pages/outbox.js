import { capital, plural } from "../format.js";
import { action, badge, card, empty, table, tabs, titled, when } from "../parts.js";

export const title = "Outbox";
export const defaults = { show: "owed" };

export function draw({ messages, pending, dead }, { show }) {
  const rows = table(
    messages,
    ["To", (row) => titled(row.target, row.error)],
    ["Kind", (row) => capital(row.kind)],
    ["State", (row) => badge(row.state)],
    ["Queued", (row) => when(row.queued_at)],
    ["", buttons, "actions"],
  );
  return card(
    `${plural(pending + dead, "message")} not delivered`,
    messages.length
      ? rows
      : empty(
          "outbox",
          "Everything has been delivered",
          "What a platform refuses is kept here for another try.",
        ),
    dead > 1 && action("Retry all", "outbox/retry", { id: "all" }),
    tabs("outbox", "show", show, { owed: "Not delivered", all: "All" }),
  );
}

function buttons({ id, state, target }) {
  const question = `Drop this message to ${target}? It will never be delivered.`;
  return [
    state === "dead" && action("Retry", "outbox/retry", { id }),
    ["dead", "pending"].includes(state) &&
      action("Drop", "outbox/drop", { id }, { question, kind: "danger" }),
  ];
}
