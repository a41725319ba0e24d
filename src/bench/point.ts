// The plain data of a sweep.
import type { Machine } from './machine.js';

/** One combination of the axes. */
export interface Point {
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

export interface Figures {
  /** Model calls that were answered. Those that met a fault count as `retries`. */
  calls: number;
  retries: number;
  callsPerSecond: number;
  msPerCall: number;
  /** Of a tool round: a model call, its retries and its tool. With no tool rounds, of the answer. */
  p50Ms: number;
  p99Ms: number;
  /** The median wait for a round's first token, less the model's latency. */
  firstTokenMs: number;
  spawnMsPerEngine: number;
  loopDelayP99Ms: number;
  loopDelayMaxMs: number;
  heapBytesPerEngine: number;
  ledgerBytesPerStep: number;
  wrong: number;
  /** The first of the wrong results. */
  mistake?: string;
}

export type Measured = Point & Figures;

export interface Report {
  machine: Machine;
  rounds: number;
  points: Measured[];
}
