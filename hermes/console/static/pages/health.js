import { h } from "../dom.js";
import { capital, count } from "../format.js";
import { badge, card, stats, table, titled } from "../parts.js";

export const title = "Health";

export function draw({ platforms, inbox, outbox, model }) {
  const rows = Object.entries(platforms).map(([name, platform]) => ({ name, ...platform }));
  return [
    stats(
      ["Being answered", count(inbox.open), "messages in the inbox"],
      ["Set aside", count(inbox["set aside"]), "after repeated crashes"],
      ["To deliver", count(outbox.pending), h("a", { href: "#outbox" }, "in the outbox")],
      ["Undeliverable", count(outbox.dead), h("a", { href: "#outbox" }, "kept for a retry")],
    ),
    card(
      "Platforms",
      table(
        rows,
        ["Platform", (row) => titled(capital(row.name), advice(row))],
        ["State", (row) => badge(row.state)],
        [
          "Last heard",
          (row) =>
            Number.isInteger(row.silent_seconds) ? `${count(row.silent_seconds)} s ago` : "–",
          "right",
        ],
      ),
    ),
    card("Model", h("p.note", h("code", model))),
  ];
}

function advice({ name, state, problem }) {
  if (state === "off") return `Set ${name.toUpperCase()}_BOT_TOKEN to turn it on.`;
  if (state === "not running")
    return "Only the chat here is answered. To connect, stop this console and run: hermes gateway run";
  return problem;
}
