// The plain data of a sweep.
import type { Machine } from './machine.js';

/** One combination of the axes. */
export interface Point {
  /** Or conversations, in a sweep of those. */
  engines: number;
  threads: number;
  latencyMs: number;
  /** 0 sends each reply all at once. */
  tokensPerSecond: number;
  toolMs: number;
  faultRate: number;
  /** How many requests the model answers at once. 0 sets no limit. */
  slots: number;
}

export type Axes = Record<keyof Point, number[]>;

/** What is the same at every point. */
export interface Workload {
  /** Tool calls before each answer. */
  rounds: number;
  /** Set in a sweep of conversations, each of which gets this many posts. */
  posts?: number;
}

/** What both kinds of sweep measure. */
export interface Figures {
  /** Model calls that were answered. */
  calls: number;
  callsPerSecond: number;
  msPerCall: number;
  /** Of a post, or of an engine's tool round with its retries. For an engine with no tool rounds, of the answer. */
  p50Ms: number;
  p99Ms: number;
  /** The median wait for the first token of that post or round, less the model's latency. */
  firstTokenMs: number;
  loopDelayP99Ms: number;
  loopDelayMaxMs: number;
  ledgerBytesPerStep: number;
  wrong: number;
  /** The first of the wrong results. */
  mistake?: string;
}

export interface EngineFigures extends Figures {
  /** Model calls that met a fault. */
  retries: number;
  spawnMsPerEngine: number;
  heapBytesPerEngine: number;
}

export interface ConversationFigures extends Figures {
  postsPerSecond: number;
}

export type Measured = Point & Figures & Partial<EngineFigures & ConversationFigures>;

export interface Report extends Workload {
  machine: Machine;
  points: Measured[];
}
