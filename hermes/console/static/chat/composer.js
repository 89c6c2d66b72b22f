// The message box. A message stays in it until the server has stored it.

import { h, icon, iconButton, replace } from "../dom.js";
import { toast } from "../parts.js";

const MAX_MB = 20;
const touch = matchMedia("(pointer: coarse)");

export class Composer {
  commands = {};
  files = [];
  sending = null;
  chips = h(".chips");
  hints = h(".hints.card");

  constructor(send) {
    this.send = send;
    this.input = h("textarea", {
      rows: 1,
      dir: "auto",
      placeholder: "Message Hermes",
      "aria-label": "Message",
      oninput: () => this.update(),
      onkeydown: (event) => this.onKey(event),
      onpaste: (event) => {
        // An office program offers a picture of its text beside the text.
        if (!event.clipboardData.getData("text/plain")) this.attach(event.clipboardData.files);
      },
    });
    this.input.value = sessionStorage.getItem("draft") ?? "";
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.onchange = () => {
      this.attach(picker.files);
      picker.value = "";
    };
    const line = h(
      ".line",
      iconButton("attach", "Attach files", () => picker.click()),
      this.input,
      iconButton("stop", "Stop", () => send("/stop", [])),
      iconButton("send", "Send", () => this.submit()),
    );
    this.element = h(".composer", this.hints, this.chips, line, picker);
  }

  set busy(busy) {
    this.element.classList.toggle("busy", busy);
  }

  focus() {
    this.update();
    if (!touch.matches) this.input.focus();
  }

  attach(files) {
    const all = [...this.files, ...files];
    if (all.reduce((total, file) => total + file.size, 0) > MAX_MB * 2 ** 20) {
      return toast(
        `A message can carry ${MAX_MB} MB of files. Put larger ones in the workspace.`,
        "bad",
      );
    }
    this.files = all;
    this.update();
  }

  async submit() {
    const text = this.input.value.trim().toWellFormed();
    if (this.sending !== null || (!text && !this.files.length)) return;
    this.sending = text;
    this.input.readOnly = true;
    try {
      if (!this.send(text, await Promise.all(this.files.map(encoded)))) this.unlock();
    } catch (error) {
      toast(error.message, "bad");
      this.unlock();
    }
  }

  clearSent(text) {
    if (text !== this.sending) return; // a button's command
    this.input.value = "";
    this.files = [];
    this.unlock();
    this.update();
  }

  unlock() {
    this.sending = null;
    this.input.readOnly = false;
  }

  onKey(event) {
    if (event.key === "Tab" && !event.shiftKey && this.hints.firstChild)
      this.hints.firstChild.click();
    else if (event.key === "Enter" && !event.shiftKey && !event.isComposing && !touch.matches)
      this.submit();
    else return;
    event.preventDefault();
  }

  update() {
    const { input } = this;
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight}px`;
    sessionStorage.setItem("draft", input.value.slice(0, 100_000));
    const begun = /^\/\S*$/.test(input.value) ? Object.keys(this.commands) : [];
    replace(
      this.hints,
      begun.filter((name) => name.startsWith(input.value.slice(1))).map((name) => this.hint(name)),
    );
    replace(
      this.chips,
      this.files.map((file) => this.chip(file)),
    );
  }

  hint(name) {
    const onclick = () => {
      this.input.value = `/${name} `;
      this.input.focus();
      this.update();
    };
    return h(
      "button",
      { type: "button", onclick },
      h("b", `/${name}`),
      h("span", this.commands[name]),
    );
  }

  chip(file) {
    const remove = () => {
      this.files = this.files.filter((other) => other !== file);
      this.update();
    };
    return h(
      "span.chip",
      icon("file"),
      file.name,
      iconButton("close", `Remove ${file.name}`, remove),
    );
  }
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve([file.name, file.size ? reader.result.split(",").at(-1) : ""]);
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Is it a folder?`));
    reader.readAsDataURL(file);
  });
}
