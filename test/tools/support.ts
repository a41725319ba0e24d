import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { vi } from 'vitest';
import { serve, start } from '../support/harness.js';

const PATIENCE = { timeout: 30_000, interval: 10 };

/** A runtime whose `call` has a new engine's model call one tool. It gives the result, and as `text` what the model saw. */
export async function caller() {
  const server = await serve(({ round, prompt }) => (round === 0 ? { toolCalls: [JSON.parse(prompt)] } : 'done'));
  const { runtime, logs } = await start({ threads: 1 });

  async function call(tools, name, args: object | string = {}, { signal = undefined, approve = false } = {}) {
    const engine = await runtime.spawn({ model: server.model, tools });
    if (approve) engine.on('approval_requested', ({ approvalId }) => runtime.approve(approvalId));
    const { status, toolResults, messages } = await engine.runResponse(JSON.stringify({ name, args }), { signal });
    return { status, text: messages.find(({ role }) => role === 'tool')?.content, ...toolResults[0] };
  }

  return { call, runtime, server, logs };
}

/** What a tool on another thread or process wrote to the file, once it has. */
export async function announced(file) {
  await vi.waitUntil(() => existsSync(file), PATIENCE);
  return JSON.parse(readFileSync(file, 'utf8'));
}

/** A dead process that nobody has reaped yet does not count. */
export function isRunning(pid) {
  try {
    return !execFileSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).startsWith('Z');
  } catch (error) {
    if (error.status === 1) return false;
    throw error;
  }
}

export function until(condition) {
  return vi.waitUntil(condition, PATIENCE);
}
