const byId = (id) => document.getElementById(id);
const { axes, firsts } = JSON.parse(byId("layout").textContent);
let shown = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function tick(clock, value) {
  if (clock === "Time") return new Date(value * 1000).toISOString().slice(0, 19).replace("T", " ");
  if (clock.startsWith("Frames")) return String(value);
  return `${Math.floor(value / 60)}:${String(Math.floor(value % 60)).padStart(2, "0")}`;
}

function timeline(clock, visits) {
  const [first, last] = axes[clock];
  const share = (length) => `${(100 * length) / (last - first || 1)}%`;
  const lanes = new Map();
  for (const [camera, when, [, start, end]] of visits) {
    if (!lanes.has(camera)) lanes.set(camera, element("div", { className: "lane" }));
    const bar = element("span", { title: when });
    Object.assign(bar.style, { left: share(start - first), width: share(end - start) });
    lanes.get(camera).append(bar);
  }
  const rows = [...lanes.keys()].sort().flatMap((name) => [element("div", {}, name), lanes.get(name)]);
  const ticks = [tick(clock, first), clock, tick(clock, last)].map((text) => element("span", {}, text));
  const axis = element("div", { className: "axis quiet" }, ...ticks);
  return element("div", { className: "timeline" }, ...rows, element("div"), axis);
}

function section({ person, visits }) {
  const pictures = visits.filter((visit) => visit[3]).map(([camera, when, , src]) => {
    const image = element("img", { loading: "lazy", alt: `Person ${person} at ${camera}`, src });
    return element("figure", {}, image, element("figcaption", {}, camera, element("br"), when));
  });
  const timelines = Object.keys(axes).flatMap((clock) => {
    const own = visits.filter((visit) => visit[2]?.[0] === clock);
    return own.length ? [timeline(clock, own)] : [];
  });
  const count = element("small", { className: "quiet" }, ` ${visits.length} track${visits.length > 1 ? "s" : ""}`);
  return element(
    "section",
    { id: `person-${person}`, className: "person" },
    element("h2", {}, `Person ${person}`, count),
    element("div", { className: "strip" }, ...pictures),
    ...timelines,
  );
}

function show(screen) {
  shown = screen;
  document.querySelector("main").replaceChildren(...JSON.parse(byId(`screen-${screen}`).textContent).map(section));
  byId("position").textContent = `Page ${screen + 1} of ${firsts.length}`;
  byId("previous").disabled = screen === 0;
  byId("next").disabled = screen === firsts.length - 1;
}

if (firsts.length) {
  byId("previous").onclick = () => show(shown - 1);
  byId("next").onclick = () => show(shown + 1);
  byId("find").onchange = ({ target }) => {
    show(Math.max(firsts.findLastIndex((first) => first <= target.valueAsNumber), 0));
    byId(`person-${target.value}`)?.scrollIntoView();
  };
  show(0);
}
