// Puts the page together, with the answer first and the evidence last.

import { bisectSection, failureSection, figureSection, machineSection, pivotSection, setupSection } from "./appendix.js";
import { comparisonSection, entrySection, openSection } from "./cards.js";
import { page } from "./data.js";
import { fill } from "./dom.js";
import { explanationSection } from "./explanations.js";
import { pageHeader } from "./headline.js";
import { historySection, seamSection } from "./history.js";

const leadsWithComparison = page.newest.kind === "comparison";

fill(
  /** @type {HTMLElement} */ (document.querySelector("main")),
  pageHeader(),
  leadsWithComparison && comparisonSection(),
  machineSection(),
  entrySection("worse", "What got worse"),
  entrySection("changed", "What else changed"),
  openSection(),
  entrySection("better", "What got better"),
  !leadsWithComparison && comparisonSection(),
  explanationSection(),
  figureSection(),
  historySection(),
  seamSection(),
  failureSection(),
  bisectSection(),
  pivotSection(),
  setupSection(),
);
