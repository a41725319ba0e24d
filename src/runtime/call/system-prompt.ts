import { redact } from '../../core/text.js';
import { systemDigest } from './offer.js';
import type { JudgedCall } from './policies.js';

/**
 * Stores the call's system prompt in the ledger, for people to read, and returns its digest. A tree sends each text once.
 * Nothing waits for the write, which shares a commit with whatever else is asked in this turn of the event loop.
 */
export function keepSystemPrompt({ node, settings, tools }: Omit<JudgedCall, 'record'>): string | undefined {
  const { systemPrompt } = settings;
  if (!systemPrompt) return undefined;
  const digest = systemDigest(tools.code ? 'code' : 'tools', systemPrompt);
  const { prompts, secrets } = node.tree;
  if (!prompts.has(digest)) {
    prompts.add(digest);
    const text = redact(systemPrompt, secrets.values);
    node.write('keepPrompt', { nodeId: node.id, digest, text }).catch(() => prompts.delete(digest));
  }
  return digest;
}
