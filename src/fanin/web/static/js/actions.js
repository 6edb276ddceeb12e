// What a user can do: each asks first, and then makes one request.

import { Problem, get, post, runPath } from "./api.js";
import { ask, field, toast } from "./dialog.js";
import { h } from "./dom.js";
import { exampleText } from "./example.js";
import { plural } from "./format.js";
import { runHref } from "./links.js";
import { button } from "./parts.js";

const MOST_SUGGESTED = 2000;

const jsonBox = (name, schema) => h("textarea", { name, rows: 6, spellcheck: "false" }, exampleText(schema));
const workflows = async () => new Map((await get("workflows")).items.map((info) => [info.name, info]));

/** A button for one of the actions below, some of which read something before they can ask. */
export function action(label, act, style) {
  const explain = (error) => (error instanceof Problem ? toast(error.message) : reportError(error));
  return button(label, () => act().catch(explain), style);
}

/** The button for what a failed or held-up run most likely needs, if a person can give it. */
export function remedy(run, style) {
  if (run.status === "failed") return action("Resume", () => resume(run), style);
  if (run.holdup?.wait?.kind === "handler") return action("Upgrade", () => upgrade(run), style);
  return run.holdup?.kind === "signal" && action("Send signal", () => signal(run, run.holdup.step), style);
}

export async function start(chosen) {
  const known = await workflows();
  if (!known.size) return toast("No workflow is registered in this store. Start a worker first.");
  const input = jsonBox("input", known.get(chosen ?? known.keys().next().value)?.input_schema);
  const choice = choiceOf("workflow", [...known.keys()], chosen, (name) => {
    input.value = exampleText(known.get(name).input_schema);
  });
  ask({
    title: "Start a run",
    verb: "Start",
    fields: [
      field("Workflow", choice),
      field("Input", input, "JSON. Leave it empty for none."),
      field(
        "Run id",
        h("input", { name: "id", autocomplete: "off" }),
        "Optional. The same id again gives the same run.",
      ),
    ],
    async submit({ workflow, input, id }) {
      const run = await post("runs", { workflow, id: id || null }, { input });
      location.hash = runHref(run.id);
      return "The run is stored.";
    },
  });
}

export async function cancel({ id }) {
  ask({
    title: "Cancel this run?",
    about: [h("code", id), " stops its running steps, undoes what it can and cleans up. You can resume it later."],
    verb: "Cancel run",
    danger: true,
    submit: async () =>
      (await post(runPath(id, "/cancel"))).cancelled ? "The run is cancelled." : "The run had ended or been cancelled.",
  });
}

/** With `step`, that step and all after it run again too. */
export async function resume({ id }, step) {
  const { nodes } = await get(runPath(id, "/graph"));
  const names = nodes.slice(0, MOST_SUGGESTED).map((node) => h("option", { value: node.id }));
  const from = h("input", { name: "from_step", value: step, list: "steps", autocomplete: "off" });
  ask({
    title: step ? "Rerun from a step" : "Resume this run",
    about: [h("code", id), " runs its failed, cancelled and undone steps again, with all that is downstream of them."],
    verb: step ? "Rerun" : "Resume",
    fields: [
      field(
        "From step",
        [from, h("datalist", { id: "steps" }, names)],
        "Optional. It runs again even if it succeeded.",
      ),
      h("label.check", h("input", { type: "checkbox", name: "upgrade" }), "Move the run to the latest definition"),
    ],
    async submit({ from_step, upgrade }) {
      await post(runPath(id, "/resume"), { from_step: from_step || null, upgrade: Boolean(upgrade) });
      return "The run is resumed.";
    },
  });
}

export async function upgrade({ id }) {
  ask({
    title: "Upgrade this run?",
    about: [h("code", id), " moves to its workflow's latest definition, and keeps the results of steps that remain."],
    verb: "Upgrade",
    submit: () => post(runPath(id, "/resume"), { upgrade: true }).then(() => "The run is upgraded."),
  });
}

export async function signal({ id, workflow }, chosen) {
  const [known, { nodes }] = await Promise.all([workflows(), get(runPath(id, "/graph"))]);
  const names = nodes.filter((node) => node.kind === "wait").map((node) => node.id);
  const schemas = new Map(Object.entries(known.get(workflow)?.signals ?? {}));
  const value = jsonBox("value", schemas.get(chosen ?? names[0]));
  const choice = choiceOf("name", names, chosen, (name) => (value.value = exampleText(schemas.get(name))));
  ask({
    title: "Send a signal",
    about: ["The value becomes the result of the waiting step in ", h("code", id), ". Only the first signal counts."],
    verb: "Send",
    fields: [field("Signal", choice), field("Value", value, "JSON, of the type that the step waits for.")],
    submit: ({ name, value }) => post(runPath(id, "/signal"), { name }, { value }).then(() => "The signal is sent."),
  });
}

export async function publish(event) {
  ask({
    title: "Publish an event",
    about: "Each workflow that subscribes to it gets one run.",
    verb: "Publish",
    fields: [
      field("Event", h("input", { name: "event", value: event, required: true })),
      field("Payload", jsonBox("payload"), "JSON. Leave it empty for none."),
    ],
    submit: async ({ event, payload }) =>
      `The event started ${plural((await post("events", { event }, { payload })).runs.length, "run")}.`,
  });
}

function choiceOf(name, options, chosen, changed) {
  const choices = options.map((value) => h("option", { value, selected: value === chosen }, value));
  return h("select", { name, onchange: (event) => changed(event.target.value) }, choices);
}
