// Builds the map from a compact list: as HTML, 5,000 links would weigh a megabyte.
const MOST_WITH_NAMES = 60;
const MOST_AT_FULL_SIZE = 1000;
const MOST_TAB_STOPS = 20;
const SIGNS = { critical: "×", warning: "!", unknown: "?", info: "•", healthy: "" };

function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

let drawnFrom;

function draw() {
  const map = document.getElementById("node-map");
  const source = document.getElementById("node-map-data")?.textContent;
  if (!map || (source === drawnFrom && map.hasChildNodes())) return;
  drawnFrom = source;
  const { zones, bands, urlBefore, urlAfter } = JSON.parse(source);
  const count = zones.reduce((total, zone) => total + zone.nodes.length, 0);
  const named = count <= MOST_WITH_NAMES;
  const size = named ? "named" : count > MOST_AT_FULL_SIZE ? "dense" : "";
  const focused = map.contains(document.activeElement) && document.activeElement.href;

  function tile([name, band, detail], place) {
    const [tone, label] = bands[band];
    const link = element("a", `tile ${tone}`, named ? "" : SIGNS[tone]);
    link.href = urlBefore + encodeURIComponent(name) + urlAfter;
    link.title = link.ariaLabel = `${name}: ${detail || label}`;
    if (named) link.append(element("strong", "", name), element("span", "", `${SIGNS[tone]} ${detail || label}`));
    // Thousands of nodes would trap whoever moves by keyboard. The list of nodes has them all.
    else if (tone === "healthy" || place >= MOST_TAB_STOPS) link.tabIndex = -1;
    return link;
  }

  map.replaceChildren(...zones.flatMap((zone) => {
    const tiles = element("div", `tiles ${size}`);
    tiles.append(...zone.nodes.map(tile));
    return zone.name ? [element("h3", "", zone.name), tiles] : [tiles];
  }));
  if (focused) [...map.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

document.addEventListener("refreshed", draw);
draw();
