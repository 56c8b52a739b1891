// Only the open call has an Approve button, and only the operator opens a call.
// So no update of the list can put another call's button under the pointer.

/**
 * @typedef {{name: string, lines: string[], isText: boolean}} Argument
 * @typedef {{id: string, state: string, secondsLeft: number, grant: string, tenant: string,
 *   tool: string, reason: string, rule: string, args?: Argument[]}} Call
 */

/** @type {(selector: string, within?: ParentNode) => HTMLElement} */
const $ = (selector, within = document) => within.querySelector(selector);

/** @type {(template: string) => HTMLElement} */
const copy = (template) => $(template).content.firstElementChild.cloneNode(true);

/** @type {(n: number, noun: string) => string} */
const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;

const endings = { approved: "Approved", declined: "Declined", "timed-out": "Timed out", cancelled: "Cancelled", gone: "Ended" };

/**
 * Shows text as text, and highlights the marks that stand for hidden characters.
 * @param {HTMLElement} element
 * @param {string} text
 */
function write(element, text) {
  text.split(/(⟨U\+[0-9A-F]+⟩)/).forEach((part, i) => {
    element.append(i % 2 ? Object.assign(document.createElement("mark"), { textContent: part }) : part);
  });
}

/** @type {(template: string, call: Call) => HTMLElement} */
function present(template, call) {
  const element = copy(template);
  element.dataset.id = call.id;
  write($(".tool", element), call.tool);
  write($(".caller", element), call.tenant ? `${call.grant} in ${call.tenant}` : call.grant);
  showState(element, call);
  return element;
}

/** @type {(element: HTMLElement, call: Pick<Call, "state" | "secondsLeft">) => void} */
function showState(element, { state, secondsLeft: s }) {
  element.dataset.state = state;
  $(".status", element).textContent = endings[state] ?? `${Math.floor(s / 60)}:${String(s % 60).padStart(2, "0")} left`;
  for (const button of element.querySelectorAll("footer button")) button.disabled = state !== "waiting";
}

/** @param {Call} call */
function addRow(call) {
  const row = present("#row", call);
  const [first] = call.args ?? [];
  if (first?.lines.length === 1 && first.lines[0].length <= 40) write($(".caller", row), ` · ${first.lines[0]}`);
  row.onclick = () => openCall({ ...call, state: row.dataset.state }, row);
  $("#list").append(row);
}

/** @type {(call: Call, row: HTMLElement) => void} */
function openCall(call, row) {
  const card = present("#call", call);
  $(".status", card).textContent = $(".status", row).textContent;
  write($(".reason", card), call.reason || "The policy gives none.");
  write($(".rule", card), call.rule);
  for (const arg of call.args ?? []) {
    const section = copy("#argument");
    write($(".name", section), arg.name);
    $(".kind", section).textContent = arg.isText ? `text, ${count(arg.lines.length, "line")}` : "JSON";
    const lines = $("ol", section);
    for (const line of arg.lines) write(lines.appendChild(document.createElement("li")), line);
    $(".args", card).append(section);
  }
  if (!call.args) $(".args", card).textContent = "It has no arguments.";
  const marks = card.querySelectorAll("mark").length;
  if (marks) $(".warning", card).textContent = `${count(marks, "hidden character")} marked above`;
  $(".approve", card).onclick = () => answer(call.id, "approve");
  $(".decline", card).onclick = () => answer(call.id, "decline");

  for (const other of $("#list").children) other.ariaCurrent = String(other === row);
  $("#pane").replaceChildren(card);
  $("#pane").scrollTop = 0;
  card.focus({ preventScroll: true });
}

/** @type {(method: string, path: string) => Promise<Response>} */
const request = (method, path) =>
  fetch(path, { method, headers: { Authorization: `Bearer ${sessionStorage.token}` }, signal: AbortSignal.timeout(5000) });

/** @type {(id: string, verb: "approve" | "decline") => Promise<void>} */
async function answer(id, verb) {
  await request("POST", `calls/${id}/${verb}`).catch(() => {}); // refresh shows what became of the call
  await refresh();
  $('.row[data-state="waiting"]')?.focus();
}

/** @param {Call[]} calls */
function update(calls) {
  const byID = new Map(calls.map((call) => [call.id, call]));
  for (const element of document.querySelectorAll("[data-id]")) {
    const call = byID.get(element.dataset.id);
    if (!call && element.matches(".row")) element.remove();
    else if (element.dataset.state === "waiting") showState(element, call ?? { state: "gone", secondsLeft: 0 });
  }
  const waiting = calls.filter((call) => call.state === "waiting");
  for (const call of waiting) if (!$(`.row[data-id="${call.id}"]`)) addRow(call);
  document.title = waiting.length ? `(${waiting.length}) Approvals` : "Approvals";
  summarize(waiting.length ? `${count(waiting.length, "call")} waiting` : "Nothing is waiting");
}

/** @param {string} text */
function summarize(text, offline = false) {
  if ($("#summary").textContent !== text) $("#summary").textContent = text; // or a screen reader repeats it
  $("#summary").classList.toggle("offline", offline);
}

async function refresh() {
  if (!sessionStorage.token) return;
  try {
    const response = await request("GET", "calls");
    if (response.status === 401) return askForToken("The server did not accept that token.");
    update(await response.json());
    $("#sign-in").hidden = true;
    $("#desk").hidden = false;
  } catch {
    summarize("The server does not answer", true);
  }
}

/** @param {string} why */
function askForToken(why) {
  sessionStorage.removeItem("token");
  summarize("");
  $("#refused").textContent = why;
  $("#desk").hidden = true;
  $("#sign-in").hidden = false;
  $("#token").focus();
}

$("#sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.token = $("#token").value.trim();
  $("#token").value = "";
  refresh();
};

if (!sessionStorage.token) askForToken("");
(async function poll() {
  await refresh();
  setTimeout(poll, 500);
})();
