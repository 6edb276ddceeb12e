// Shows the page that the address names, and says when the server or the store is away.

import { connection, hasToken, setToken } from "./api.js";
import { field } from "./dialog.js";
import { h, show } from "./dom.js";
import { place, runHref } from "./links.js";
import { overview } from "./pages/overview.js";
import { run } from "./pages/run.js";
import { runs } from "./pages/runs.js";
import { refusal } from "./parts.js";
import { icon } from "./status.js";
import { offerThemes } from "./theme.js";

const PAGES = { overview, runs, run };
const main = document.querySelector("main");
let current;

/** A page that returns a function takes changes of the query itself. Any other is opened afresh. */
function route() {
  const { page, id, query } = place();
  if (current?.change && current.id === id) return current.change(query);
  const moved = current && (current.page !== page || current.id !== id);
  current?.leaving.abort();
  const leaving = new AbortController();
  if (moved || !current) main.replaceChildren();
  current = { page, id, leaving };
  document.title = `${id ?? (page === "runs" ? "Runs" : "Overview")} · fanin`;
  for (const link of document.querySelectorAll(".top nav a")) {
    link.ariaCurrent = (link.hash === "#/") === (page === "overview") ? "page" : null;
  }
  if (moved) {
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  }
  if (page) current.change = PAGES[page]({ main, id, query, signal: leaving.signal, refused });
  else main.replaceChildren(refusal("No such page", "The dashboard has no page at this address."));
}

function refused(problem) {
  current.leaving.abort();
  current.change = null;
  const title = problem.code === "unknown_run" ? "No such run" : "This cannot be shown";
  main.replaceChildren(problem.code === "token_needed" ? signIn() : refusal(title, problem.message));
  main.querySelector("input")?.focus();
}

function signIn() {
  const token = h("input", {
    type: "password",
    autocomplete: "current-password",
    required: true,
    pattern: "\\s*[!-~]+\\s*",
  });
  function onsubmit(event) {
    event.preventDefault();
    setToken(token.value.trim());
    main.replaceChildren();
    route();
  }
  return h(
    "form.card.notice",
    { onsubmit },
    h("h1", "This dashboard needs a token"),
    field("Token", token, "The one that it was started with. It is kept until you close this tab."),
    hasToken() && h("p.complaint", { role: "alert" }, "That token is wrong."),
    h("button.primary", "Sign in"),
  );
}

connection.addEventListener("answer", ({ detail: problem }) => {
  const away = Boolean(problem?.passing);
  const title = { store_unavailable: "The store is away.", store_error: "The store cannot be read." }[problem?.code];
  const words = away && h("span", h("strong", title ?? "No connection."), ` ${problem.message} Trying again…`);
  show(document.getElementById("banner"), away && h("p", icon("alarm"), words));
  main.classList.toggle("stale", away);
});

document.getElementById("find").onsubmit = (event) => {
  event.preventDefault();
  location.hash = runHref(event.target.elements.run.value.trim());
  event.target.reset();
};

offerThemes(document.getElementById("theme"));
addEventListener("hashchange", route);
route();
