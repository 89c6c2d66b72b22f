// The components that the pages share.

import { request } from "./api.js";
import { h, icon } from "./dom.js";
import { brief, capital, count, day, fromNow, moment } from "./format.js";
import { markdown } from "./markdown.js";

const TONES = {
  good: ["connected", "delivered", "active", "ran", "done", "live"],
  warn: [
    "connecting",
    "degraded",
    "not running",
    "pending",
    "sending",
    "paused",
    "blocked",
    "waiting",
    "asking",
    "proposed",
  ],
  bad: ["down", "stopped", "dead", "failed", "revoked", "suspended"],
  accent: ["owner", "open", "running", "review"],
};

export function badge(state, label = capital(state)) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(state)) ?? "plain";
  return h(`span.badge.${tone}`, label);
}

export const when = (at) => (at ? h("time", { title: moment(at) }, fromNow(at)) : "–");
export const titled = (title, note) =>
  h(".titled", h("strong", h("bdi", title)), note && h("small", note));
export const empty = (name, title, note) =>
  h(".empty", icon(name), h("strong", title), h("p", note));

export function card(title, body, ...controls) {
  return h("section.card", title && h("header", h("h2", title), h(".buttons", controls)), body);
}

/** Each is [label, value, note]. */
export function stats(...figures) {
  const stat = ([label, value, note]) =>
    h(".card.stat", h("span", label), h("b", value), h("small", note));
  return h(".stats", figures.map(stat));
}

/** Each column is [heading, cell, class]. On a phone a row becomes a list, under the headings. */
export function table(rows, ...columns) {
  const heads = columns.map(([heading, , kind = "left"]) => h(`th.${kind}`, heading));
  const cells = (row) =>
    columns.map(([heading, cell, kind = "left"]) =>
      h(`td.${kind}`, { "data-label": heading }, cell(row)),
    );
  return h(
    "table.rows",
    h("thead", h("tr", heads)),
    h(
      "tbody",
      rows.map((row) => h("tr", cells(row))),
    ),
  );
}

export function link(label, page, query, current = false) {
  return h(
    "a",
    { href: `#${page}?${new URLSearchParams(query)}`, "aria-current": current && "true" },
    label,
  );
}

/** Links that set one of the page's parameters. `choices` maps values to labels. */
export function tabs(page, name, chosen, choices) {
  const tab = ([value, label]) => link(label, page, { [name]: value }, value === chosen);
  return h(".tabs", Object.entries(choices).map(tab));
}

export const periods = (page, chosen) =>
  tabs(page, "days", chosen, { 7: "7 days", 30: "30 days", 90: "90 days" });

/** One bar a day. One below zero hangs from the axis. */
export function chart(days, field, unit) {
  const values = days.map((each) => each[field]);
  const [least, most] = [Math.min(...values, 0), Math.max(...values, 1)];
  const rough = Math.max((most - least) / 4, 1);
  const step = [1, 2, 5, 10]
    .map((n) => n * 10 ** Math.floor(Math.log10(rough)))
    .find((n) => n >= rough);
  const [below, above] = [Math.ceil(-least / step), Math.ceil(most / step)];
  const span = (below + above) * step;
  const bar = (each) => {
    const title = `${day(each.day)}: ${count(each[field])} ${unit}`;
    const place = {
      "--share": Math.abs(each[field]) / span,
      "--from": (below * step + Math.min(each[field], 0)) / span,
    };
    return h(each[field] < 0 ? ".bar.loss" : ".bar", {
      title,
      role: "img",
      "aria-label": title,
      ...place,
    });
  };
  const labels = [0, days.length >> 1, days.length - 1].map((n) => h("span", day(days[n].day)));
  const scale = Array.from({ length: below + above + 1 }, (_, n) =>
    h("span", brief((above - n) * step)),
  );
  return h(
    ".chart",
    h(".scale", scale),
    h(".bars", { "--lines": below + above }, days.map(bar)),
    h(".days", labels),
  );
}

/** A button that asks the server to act. A `question` is put first; `field` takes its answer. */
export function action(label, path, query, { question, field, kind = "plain" } = {}) {
  const input = field && h("textarea", { rows: 4, "aria-label": question });
  async function onclick({ currentTarget: button }) {
    if (question && !(await confirmed(question, label, input))) return;
    if (field) query[field] = input.value;
    button.disabled = true;
    try {
      toast(markdown(await (await request(path, query, "POST")).json()));
    } catch (error) {
      toast(error.message, "bad");
    }
    button.disabled = false;
    dispatchEvent(new Event("acted"));
  }
  return h(`button.button.${kind}`, { type: "button", onclick }, label);
}

function confirmed(question, label, input) {
  const choice = (text, kind, value) =>
    h(`button.button.${kind}`, { onclick: () => dialog.close(value) }, text);
  const choices = h(".buttons", choice("Back", "plain", ""), choice(label, "primary", "yes"));
  const dialog = document.body.appendChild(h("dialog.card", h("p", question), input, choices));
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}

export function toast(content, tone = "plain") {
  document.querySelector(".toast")?.remove();
  const element = document.body.appendChild(h(`.toast.${tone}`, { role: "status" }, content));
  setTimeout(() => element.remove(), 8000);
}
