import { amount, type Checks, integer, shape } from './check.js';
import type { Budget } from './usage.js';

export const checkBudget = shape({ usd: amount, tokens: integer(0) } satisfies Checks<Budget>);
