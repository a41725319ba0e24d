// Each plan arrives as a copy. Engines that are alike share one copy of what they have in common, and with it all that is
// worked out once for an object: a model's endpoint, and the tools' JSON and size.
import { cached } from '../models/memo.js';
import type { CallPlan } from '../threads/protocol.js';

const known = new Map<string, unknown>();

function shared<Part>(part: Part): Part {
  return cached(known, JSON.stringify(part), () => part) as Part;
}

export function withSharedParts(plan: CallPlan): CallPlan {
  for (const planned of plan.models) planned.model = shared(planned.model);
  plan.tools = shared(plan.tools);
  return plan;
}
