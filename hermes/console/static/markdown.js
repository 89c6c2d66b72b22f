// Elements for the blocks into which the server has parsed Markdown.

import { h } from "./dom.js";

const TAGS = { bold: "strong", italic: "em", strikethrough: "s", code: "code" };
const ADDRESS = /(https?:\/\/[^\s<>"]*[^\s<>".,;:!?'”)\]])/;

export function markdown(blocks) {
  return h(".prose", blocks.map(drawBlock));
}

function drawBlock(block) {
  const marker = /^[-*+] $/.test(block.marker) ? "•" : block.marker;
  const place = { dir: "auto", "--indent": block.indent ?? 0 };
  let element = h(".block", place, marker && h("span.marker", marker), body(block));
  for (let depth = 0; depth < block.quotes; depth++) element = h("blockquote", element);
  element.classList.toggle("tight", Boolean(block.tight));
  return element;
}

function body(block) {
  switch (block.kind) {
    case "heading":
      return h(`h${Math.min(block.level + 1, 6)}`, inline(block.spans));
    case "code":
      return code(block.spans.map((span) => span.text).join(""), block.language);
    case "table":
      return table(block.rows, block.dashes);
    case "rule":
      return h("hr");
    default:
      return h("p", inline(block.spans));
  }
}

function code(text, language) {
  const copy = async ({ target }) => {
    await navigator.clipboard.writeText(text);
    target.textContent = "Copied";
    setTimeout(() => (target.textContent = "Copy"), 1500);
  };
  const button = h("button", { type: "button", onclick: copy }, "Copy");
  return h("figure", h("figcaption", h("span", language), button), h("pre", text));
}

function table([header, ...rows], dashes) {
  const side = (dash = "") => (!dash.endsWith(":") ? "left" : dash[0] === ":" ? "center" : "right");
  const line = (tag, row) =>
    h(
      "tr",
      row.map((cell, n) => h(`${tag}.${side(dashes[n])}`, inline(cell))),
    );
  const lines = rows.map((row) => line("td", row));
  return h(".scrolls", h("table", h("thead", line("th", header)), h("tbody", lines)));
}

function inline(spans) {
  return spans.map(({ text, marks, url }) => {
    const bare = url || marks.includes("code") ? [text] : text.split(ADDRESS);
    const pieces = bare.map((piece, n) => (n % 2 ? link(piece, piece) : piece));
    const wrap = (inner, mark) => (mark === "link" ? link(url, inner) : h(TAGS[mark], inner));
    return marks.reduceRight(wrap, pieces);
  });
}

function link(href, label) {
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, label);
}
