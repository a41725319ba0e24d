// What the scripts in bench/ share with `rookery bench`. It is no part of the public API, and it loads none of the
// library, whose start-up time they measure.
export { converse, streamPost } from './conversation.js';
export { liveHeap } from './heap.js';
export { findMistake, HELD, TOOL, work } from './job.js';
export { describeMachine, readMachine } from './machine.js';
export { answerParent, askOnce, startModel, tell } from './processes.js';
export { percentile, watchLoop } from './timing.js';
