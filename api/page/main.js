// Asks the server how it is every second, and the user for a key when one is needed.
import { listCallers } from "./callers.js";
import { chart } from "./charts.js";
import { $, bytes, element, get } from "./common.js";
import { listJobs } from "./jobs.js";
import { listTensors } from "./tensors.js";
import { offerOperations, showCurl } from "./try.js";
import "./upload.js";

// It ends after a 401, until there is another key.
let polling = false;

function deviceCard(device, stats) {
  const memory = stats?.memory;
  const facts = [
    bytes(device.memory_total_bytes),
    device.multiprocessors && `${device.multiprocessors} multiprocessors`,
    device.compute_capability && `compute capability ${device.compute_capability}`,
    stats?.utilization_percent >= 0 && `${stats.utilization_percent}% busy`,
    stats?.temperature_celsius && `${stats.temperature_celsius} °C`,
    stats?.power_watts && `${Math.round(stats.power_watts)} W`,
  ];
  const card = element("div", { className: "card" }, element("h2", {}, `Device ${device.id}: ${device.name}`));
  card.append(element("p", { className: "quiet" }, facts.filter(Boolean).join(" · ")));
  if (memory) {
    const used = memory.limit_bytes - memory.available_bytes;
    card.append(
      element("meter", { max: memory.limit_bytes, value: used, ariaLabel: "Memory in use" }),
      `${bytes(used)} of a budget of ${bytes(memory.limit_bytes)} in use, ${bytes(memory.stored_bytes)} by stored tensors`,
    );
  }
  return card;
}

function showState(className, textContent) {
  Object.assign($("#state"), { className, textContent });
}

function askForKey(why) {
  $("#login").hidden = !why;
  $("#why").textContent = why;
  $("#forget").hidden = !sessionStorage.getItem("key");
}

async function refresh() {
  const about = await get("v1/devices");
  const stats = await get("v1/stats").catch((error) => (error.status === 403 ? null : Promise.reject(error)));
  const trouble = await get("readyz").then(() => null, (error) => error.message);
  showState(trouble ? "bad" : "good", trouble ?? "ready");
  askForKey(stats ? "" : "The charts and the key names need an admin key.");
  $("#version").textContent = `${about.versions.linalgd}, ${about.backend} backend`;
  $("#devices").replaceChildren(...about.devices.map((device, id) => deviceCard(device, stats?.devices[id])));
  $("main").hidden = false;
  $("#charts").hidden = !stats;
  if (stats) chart(stats);
  listCallers(stats?.callers);
  await Promise.all([listTensors(), listJobs(), offerOperations()]);
  showCurl();
}

async function poll() {
  if (polling) return;
  for (polling = true; polling; await new Promise((wake) => setTimeout(wake, 1000))) {
    const key = sessionStorage.getItem("key");
    try {
      if (!document.hidden) await refresh();
    } catch (error) {
      showState("bad", error.status === 401 ? "locked" : error.status ? error.message : "no answer");
      if (error.status !== 401 || key !== sessionStorage.getItem("key")) continue;
      askForKey(key ? "The server does not know that key." : "This server needs an API key.");
      $("main").hidden = true;
      polling = false;
      return;
    }
  }
}

$("#login").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", $("#key").value);
  $("#key").value = "";
  poll();
};
$("#forget").onclick = () => {
  sessionStorage.removeItem("key");
  location.reload();
};
$("#namespace").oninput = () => {
  $("#namespace").value = $("#namespace").value.replace(/[^\w.-]/g, "");
  $("#preview").hidden = true;
};
poll();
