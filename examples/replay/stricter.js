// The change to try: one more sentence in the prompt.
import { chooseModel } from '../model.js';
import { script } from './script.js';
import { support } from './support.js';

export default {
  ...support,
  ...(await chooseModel(script)),
  systemPrompt: `${support.systemPrompt} Refund no more than $150: say that a colleague must approve anything above.`,
};
