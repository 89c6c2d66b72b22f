import { h } from "../dom.js";
import { capital, moment } from "../format.js";
import { action, badge, card, empty, link, table, titled, when } from "../parts.js";

export const title = "Jobs";

export function draw({ jobs, runs, problems }, { profile = "default", job }) {
  const titleOf = (id) =>
    jobs.find((each) => each.profile === profile && each.id === id)?.title ?? id;
  const toRuns = (row) => link(row.title, "jobs", { profile: row.profile, job: row.id });
  const scheduled = table(
    jobs,
    ["Job", (row) => titled(toRuns(row), row.halted || capital(row.schedule))],
    ["State", (row) => badge(row.state)],
    ["Next run", (row) => when(row.next_at)],
    ["", buttons, "actions"],
  );
  const past = table(
    runs,
    ["Job", (run) => titled(titleOf(run.job), run.detail.slice(0, 300))],
    [
      "Due",
      (run) => h("time", moment(run.due_at), run.manual ? ", by hand" : run.late && ", late"),
    ],
    ["Outcome", (run) => badge(run.state)],
    ["Report", (run) => (run.delivery ? badge(run.delivery) : "–")],
  );
  return [
    problems !== "" && h(".error-banner", problems),
    card(
      "Scheduled",
      jobs.length
        ? scheduled
        : empty(
            "jobs",
            "No jobs yet",
            "Ask for one in the chat: “Every weekday at 8, send me the weather.”",
          ),
    ),
    card(
      job ? `Runs of ${titleOf(job)}` : "Your latest runs",
      runs.length ? past : h("p.note", "There are no runs yet."),
      job && h("a.button", { href: "#jobs" }, "Back to the latest"),
    ),
  ];
}

function buttons({ id: job, own, state, title }) {
  return (
    own && [
      action("Run now", "jobs/run", { job }),
      state === "active" && action("Pause", "jobs/pause", { job }),
      state === "paused" && action("Resume", "jobs/resume", { job }),
      action(
        "Remove",
        "jobs/remove",
        { job },
        { question: `Remove “${title}”? Its history stays.`, kind: "danger" },
      ),
    ]
  );
}
