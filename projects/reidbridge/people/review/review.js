const byId = (id) => document.getElementById(id);
const marked = (list) => [...byId(list).querySelectorAll(":checked")].map((box) => Number(box.value));
let state = {};
let busy = false;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function card({ track, camera, when, crops }, ...choices) {
  const images = Array.from({ length: crops }, (_, at) =>
    element("img", { src: `crops/${track}/${at}`, alt: `A crop from ${camera}`, loading: "lazy" }),
  );
  const figure = element(
    "figure",
    { className: "card" },
    element("div", { className: "crops" }, ...images),
    element("figcaption", {}, `${camera} ${when}`),
    element("div", { className: "choice" }, ...choices),
  );
  figure.dataset.track = track;
  return figure;
}

const tick = ({ track }, label) =>
  element("label", {}, element("input", { type: "checkbox", value: track }), ` ${label}`);
const button = (onclick, ...label) => element("button", { onclick }, ...label);
const answer = (...tracks) => send("answer", { tracks: [...marked("candidates"), ...tracks] });
const join = (other) => send("join", { people: [state.person, other] });

function show() {
  const { asked, candidates = [], person, own = [], alike = [] } = state;
  byId("title").textContent = person ? `Person ${person}` : asked ? "Which of these is the same person?" : "Review";
  byId("gains").textContent = state.gains;
  for (const id of ["question", "none", "unsure"]) byId(id).hidden = !asked;
  for (const id of ["person", "take-out", "back"]) byId(id).hidden = !person;
  byId("done").hidden = Boolean(asked || person);
  byId("asked").replaceChildren(...(asked ? [card(asked)] : []));
  byId("candidates").replaceChildren(
    ...candidates.map((each, at) =>
      card(each, button(() => answer(each.track), element("kbd", {}, at + 1), " Same"), tick(each, "Also")),
    ),
  );
  byId("own").replaceChildren(...own.map((each) => card(each, tick(each, "Someone else"))));
  byId("alike").replaceChildren(
    ...alike.map((each) => card(each, button(() => join(each.person), `Join person ${each.person}`))),
  );
  document.activeElement.blur();
  scrollTo(0, 0);
}

async function load(address, options) {
  if (busy) return; // a key that is pressed twice must not answer a question that nobody saw
  document.body.ariaBusy = busy = true;
  try {
    const reply = await (await fetch(address, options)).json();
    if (reply.version) {
      state = reply;
      show();
    }
    byId("notice").textContent = reply.notice;
  } catch {
    byId("notice").textContent = "Not saved: reidbridge review has stopped. Start it, and open the address that it prints.";
  } finally {
    document.body.ariaBusy = busy = false;
  }
}

function send(action, content) {
  const body = JSON.stringify({ version: state.version, ...content });
  return load(action, { method: "POST", headers: { "Content-Type": "application/json" }, body });
}

function onNumber(form, action) {
  byId(form).onsubmit = (event) => {
    event.preventDefault();
    action(event.target.querySelector("input").valueAsNumber);
    event.target.reset();
  };
}

byId("none").onclick = () => send("answer", { tracks: [] });
byId("unsure").onclick = () => send("answer", { unsure: true });
byId("undo").onclick = () => send("undo");
byId("back").onclick = () => load("state");
byId("take-out").onclick = () => send("take_out", { tracks: marked("own"), people: [state.person] });
onNumber("open", (person) => load(`state?person=${person}`));
onNumber("join", join);

const BUTTONS = { 0: "none", s: "unsure", u: "undo", backspace: "undo", t: "take-out", escape: "back" };

document.onkeydown = (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.type === "number") return;
  const key = event.code.match(/^(?:Digit|Numpad)(\d)$/)?.[1] ?? event.key.toLowerCase();
  const chosen = byId(state.person ? "own" : "candidates").children[key - 1];
  if (chosen) chosen.querySelector(event.shiftKey || state.person ? "input" : "button").click();
  else if (key === "p") byId("open").querySelector("input").focus();
  else if (key === "enter" && event.target.tagName !== "BUTTON" && marked("candidates").length) answer();
  else if (BUTTONS[key] && !byId(BUTTONS[key]).hidden) byId(BUTTONS[key]).click();
  else return;
  event.preventDefault();
};

load("state");
