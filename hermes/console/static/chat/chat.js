// The conversation, which stays connected while another page is shown.

import { openChat, read } from "../api.js";
import { h, iconButton, replace } from "../dom.js";
import { markdown } from "../markdown.js";
import { toast } from "../parts.js";
import { Composer } from "./composer.js";
import { drawItem, welcome } from "./items.js";

const RETRY_MS = 2000;

export class Chat {
  items = h(".items", { role: "log" });
  preview = h(".item.preview");
  offline = h(".error-banner", { role: "alert" });
  sessionList = h(".list");
  copies = new Map();
  following = true;

  constructor(onArrival) {
    this.onArrival = onArrival;
    this.composer = new Composer((text, files) => this.send({ text, files }));
    const thread = h(".thread", welcome(), this.items, this.preview);
    this.scroller = h(".scroller", { onscroll: () => this.noteScroll() }, thread);
    const drop = (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      this.composer.attach(event.dataTransfer.files);
    };
    this.element = h(
      ".chat",
      { ondragover: drop, ondrop: drop },
      this.offline,
      this.scroller,
      this.composer.element,
    );
    const newChat = iconButton("plus", "New conversation", () => this.command("/new"));
    this.sessions = h(".sessions", h("header", "Conversations", newChat), this.sessionList);
    const follow = new ResizeObserver(
      () => this.following && this.scroller.scrollTo(0, this.scroller.scrollHeight),
    );
    follow.observe(thread);
    follow.observe(this.scroller);
    this.connect();
  }

  show(shown) {
    this.element.hidden = !shown;
    if (shown) this.composer.focus();
  }

  close() {
    this.closed = true;
    this.socket.close();
  }

  connect() {
    if (this.closed) return;
    this.socket = openChat();
    this.socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      this.handlers[message.event](message);
    };
    this.socket.onclose = async () => {
      if (this.closed) return;
      this.composer.unlock();
      replace(this.offline, "Not connected. Trying again; any answer will wait for you.");
      await read("health").catch(() => {}); // a closed socket hides a 401, and this shows it
      setTimeout(() => this.connect(), RETRY_MS);
    };
  }

  send(frame) {
    if (this.socket.readyState !== WebSocket.OPEN) {
      toast("Not connected, so nothing was sent.", "bad");
      return false;
    }
    this.socket.send(JSON.stringify(frame));
    return true;
  }

  command(text) {
    location.hash = "chat";
    return this.send({ text });
  }

  handlers = {
    history: ({ items, busy, cut, commands }) => {
      this.copies.clear();
      const how = cut && h("code", `hermes sessions export ${cut}`);
      replace(this.items, how && h(".item.aside", "The whole conversation: ", how));
      items.forEach((item) => this.add(item));
      if (commands) {
        // A new connection.
        this.composer.commands = commands;
        this.composer.busy = busy;
        replace(this.offline);
        replace(this.preview);
      }
      this.following = true;
      this.element.classList.add("ready");
    },
    item: (item) => {
      this.add(item);
      if (item.own) {
        this.composer.clearSent(item.text);
        this.following = true;
      }
      if (item.kind === "answer" || item.kind === "failure") {
        if (item.slot) replace(this.preview); // a turn has ended, and not just a command
        this.composer.busy = this.preview.hasChildNodes();
      }
      if (item.key) {
        this.send({ seen: item.key });
        this.onArrival();
      }
    },
    preview: ({ blocks }) => {
      replace(this.preview, blocks.length > 0 && markdown(blocks));
      this.composer.busy = blocks.length > 0;
    },
    sessions: ({ sessions, current }) => {
      const button = ({ id, title }) => {
        const onclick = () =>
          id === current ? (location.hash = "chat") : this.command(`/resume ${id}`);
        return h(
          "button.session",
          { title, onclick, "aria-current": id === current && "true" },
          title,
        );
      };
      replace(this.sessionList, sessions.map(button));
    },
    refused: ({ text }) => {
      this.composer.unlock();
      toast(text, "bad");
    },
  };

  add(item) {
    const element = drawItem(item, (text) => this.command(text));
    // What the outbox sends takes the place of an earlier copy: its own, or the history's.
    const earlier = item.key && (this.copies.get(item.key) ?? this.copies.get(item.slot));
    if (earlier) earlier.replaceWith(element);
    else this.items.append(element);
    this.copies.delete(item.slot);
    if (item.key ?? item.slot) this.copies.set(item.key ?? item.slot, element);
  }

  noteScroll() {
    const { scrollTop, scrollHeight, clientHeight } = this.scroller;
    if (scrollHeight - scrollTop - clientHeight < 40) this.following = true;
    else if (scrollTop < this.scrollTop) this.following = false;
    this.scrollTop = scrollTop;
  }
}
