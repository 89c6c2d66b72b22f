import { h } from "../dom.js";
import { action, badge, card, empty, table, titled } from "../parts.js";

export const title = "People";

export function draw({ people }) {
  const waiting = people.filter((row) => row.role === "waiting");
  const known = people.filter((row) => row.role !== "waiting");
  const who = ["Name", (row) => titled(row.name || "Has not written yet", row.account)];
  const pairing = ({ code }) => [
    action("Refuse", "people/refuse", { who: code }),
    action("Approve", "people/approve", { who: code }, { kind: "primary" }),
  ];
  const peopleTable = table(
    known,
    who,
    ["Profile", (row) => h("code", row.person)],
    ["Role", (row) => badge(row.role)],
    ["", decisions, "actions"],
  );
  return [
    waiting.length > 0 &&
      card("Asking for access", [
        table(
          waiting,
          who,
          ["Pairing code", (row) => h("code", row.code)],
          ["", pairing, "actions"],
        ),
        h(
          "p.note",
          "Anyone can choose any name. Ask the person for their code before you approve it.",
        ),
      ]),
    card(
      "With access, or revoked",
      known.length
        ? peopleTable
        : empty(
            "people",
            "Nobody yet",
            "A stranger who writes to the bot appears here, with a pairing code.",
          ),
    ),
  ];
}

function decisions({ person, account, role }) {
  const decide = (label, verb, question, kind) =>
    action(label, `people/${verb}`, { who: account }, { question, kind });
  if (person === "default") return null;
  if (role === "revoked") return decide("Restore", "restore");
  return [
    role === "owner"
      ? decide("Make member", "demote")
      : decide("Make owner", "promote", `Give ${account} all of an owner's rights?`),
    decide(
      "Revoke",
      "revoke",
      `Revoke ${account}, and stop their turns? Their data is kept.`,
      "danger",
    ),
  ];
}
