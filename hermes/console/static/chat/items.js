// The items of a conversation: messages, tool calls and files.

import { request } from "../api.js";
import { h, icon } from "../dom.js";
import { markdown } from "../markdown.js";
import { toast } from "../parts.js";

// Never SVG: opened by itself, it would be a document of this origin.
const PICTURES = { png: "png", jpg: "jpeg", jpeg: "jpeg", gif: "gif", webp: "webp" };

export function welcome() {
  const note = "This is the conversation that your terminal is in too. Type / for commands.";
  return h(
    ".welcome",
    h("img.logo", { src: "logo.svg", alt: "" }),
    h("h2", "What can I do for you?"),
    h("p", note),
  );
}

export function drawItem(item, say) {
  switch (item.kind) {
    case "said": {
      const files = item.files.map((name) => h("span.chip", icon("file"), name));
      return h(
        `.item.said${item.text.startsWith("/") ? ".command" : ""}`,
        item.text && h("p", { dir: "auto" }, item.text),
        files,
      );
    }
    case "tool":
      return h(".item.tool", icon("tool"), item.name);
    case "file":
      return file(item);
    default:
      return h(`.item.${item.kind}`, markdown(item.blocks), buttons(item.buttons ?? [], say));
  }
}

function buttons(pairs, say) {
  const button = ([label, command]) => {
    function onclick({ currentTarget }) {
      if (!say(command)) return;
      currentTarget.classList.add("primary");
      row.disabled = true;
    }
    return h("button.button", { type: "button", onclick }, label);
  };
  const row = h("fieldset.buttons", pairs.map(button));
  return pairs.length > 0 && row;
}

/** One that has just arrived has its `data`; an earlier one is fetched by its `path`. */
function file({ name, data, path }) {
  const picture = PICTURES[name.split(".").at(-1).toLowerCase()];
  const type = picture ? `image/${picture}` : "application/octet-stream";
  let url;
  async function load() {
    const bytes = async () =>
      path ? (await request("file", { path })).arrayBuffer() : decoded(data);
    return (url ??= URL.createObjectURL(new Blob([await bytes()], { type })));
  }
  const save = () =>
    load().then(
      (href) => h("a", { href, download: name }).click(),
      (error) => toast(error.message, "bad"),
    );
  const element = h(
    ".item.file",
    h("button.chip", { type: "button", title: "Download", onclick: save }, icon("file"), name),
  );
  if (picture)
    load().then(
      (src) => element.prepend(h("img", { src, alt: name })),
      () => {},
    );
  return element;
}

function decoded(base64) {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, n) => text.charCodeAt(n));
}
