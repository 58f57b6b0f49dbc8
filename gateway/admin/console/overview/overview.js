// The first page: the period's figures, who was turned away, and the journal.

import { showChart } from "./chart.js";
import { badge, byId, empty, muted, notice, table } from "../common/dom.js";
import { entryTable } from "../journal/entries.js";
import { feed, panels } from "../common/feeds.js";
import { outcomeFilter, paged, paging, restAfterSearch } from "../journal/filters.js";
import { count, moment } from "../common/format.js";
import { show } from "../common/patch.js";
import { backwards, endIn, from } from "../common/period.js";
import { figures, keys, pairs, principals } from "./summary.js";
import { suspended } from "../frame/suspension.js";
import { chosen } from "../common/text.js";
import { page, principalLink, since, view } from "../common/view.js";

const here = () => page() === "overview";

const turnedAway = feed({
  question: () => here() && ["turned-away", { since: since() }],
  draw(answer) {
    byId("turned-away-section").hidden = !answer?.callers.length;
    const columns = [
      ["Last (UTC)", "bare", (caller) => moment(caller.last)],
      ["Token of", "name", ({ principal }) => (principal === null ? muted("not known") : principalLink(principal))],
      ["From", "", (caller) => caller.address ?? muted("–")],
      ["Client", "name", ({ client }) => (client === null ? muted("–") : chosen(client))],
      ["It was told", "prose line bare", (caller) => caller.cause],
      ["Requests", "number", (caller) => count(caller.requests)],
    ];
    const identify = ({ cause, address, client, principal }) => [cause, address, client, principal];
    show(byId("turned-away"), table(columns, answer?.callers ?? [], identify));
  },
});

/** A refused token is news only until the principal gets through again. */
function standing({ principal, lastAttempt }) {
  if (suspended().includes(principal)) return badge("bad", "suspended");
  const refused = (caller) => caller.principal === principal && caller.last > (lastAttempt ?? "");
  return turnedAway.answer?.callers.some(refused) && badge("bad", "token refused");
}

const summaryPanels = panels({
  figures,
  keys,
  pairs,
  principals: (answer) => principals(answer, standing),
});

feed({
  question: () => here() && ["summary", { store: view().get("store"), since: since() }],
  patience: 60_000,
  rests: (answer) => (answer.truncated ? 0 : 20),
  draw(answer, failure) {
    show(byId("counting"), answer?.truncated && notice("plain", "Still counting. So far these figures go back to ", moment(answer.since), " UTC."));
    summaryPanels(answer, failure);
    showChart(answer, failure);
  },
});

function filters() {
  const part = (name) => view().get(name);
  const named = { store: part("store"), key: part("key"), principal: part("principal") };
  return { ...named, ...outcomeFilter(), since: from(), until: endIn("to") };
}

function journal(answer) {
  if (backwards(from())) return empty(backwards(from()));
  const filtered = Object.values(filters()).some((value) => value !== null);
  return paged(answer, entryTable, filtered ? "No entry matches." : "The journal is empty. Every write and refusal will appear here.");
}

feed({
  question: () => here() && ["journal", { ...filters(), ...paging() }],
  rests: restAfterSearch,
  draw: panels({ journal }),
});
