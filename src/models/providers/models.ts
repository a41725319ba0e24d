// What a model's name and address say about its limits and its price.
import { BlockList, isIP } from 'node:net';
import type { Metered, ModelOptions } from '../../core/model.js';
import { cached } from '../memo.js';

/** The longest reply that a model can write. The first row that matches is used. */
const MAX_OUTPUT_TOKENS: [RegExp, number][] = [
  [/^gpt-(3\.5-turbo|4-turbo|4o-2024-05-13)/, 4_096],
  [/^(chat)?gpt-4o|^gpt-5(\.\d)?-chat/, 16_384],
  [/^gpt-4\.1/, 32_768],
  [/^o[134](-|$)/, 100_000],
  [/^gpt-5(?!-pro)(\.\d)?(-|$)/, 128_000],
  [/^gemini-2\.0/, 8_192],
  [/^gemini-(2\.5|3)/, 65_536],
];

export function maxOutputTokensOf(name: string): number | undefined {
  const bare = name.slice(name.lastIndexOf('/') + 1);
  return MAX_OUTPUT_TOKENS.find(([pattern]) => pattern.test(bare))?.[1];
}

/** Models that only their makers serve. A local server that has one of these names is a gateway to the maker. */
const HOSTED_ONLY =
  /(^|[/.])(gpt-(?!oss)|chatgpt|o\d(-|$)|claude|gemini|grok|text-embedding-|deepseek-(chat|reasoner)$)|-latest$/;

/** The names of downloaded weights, such as Ollama's `qwen3:8b`. */
const DOWNLOADED = /:(latest$|\d+(\.\d+)?[bm]\b)|\.gguf$/i;

/** An AI SDK model does not tell its address, so its provider's name must do. */
const LOCAL_PROVIDER = /^(ollama|lm-?studio|llama|vllm|sglang|local)/i;

const PRIVATE_NAME = /^[^.]+$|\.(localhost|local|internal|lan|home\.arpa)$/;
const PRIVATE_NETWORKS =
  '127.0.0.0/8 0.0.0.0/32 10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 ::1/128 fc00::/7';

const familyOf = (address: string) => (address.includes(':') ? 'ipv6' : 'ipv4');

let privateAddresses: BlockList | undefined;

function isPrivate(address: string): boolean {
  if (!privateAddresses) {
    privateAddresses = new BlockList();
    for (const [network = '', bits] of PRIVATE_NETWORKS.split(' ').map((range) => range.split('/')))
      privateAddresses.addSubnet(network, Number(bits), familyOf(network));
  }
  return privateAddresses.check(address, familyOf(address));
}

const locals = new Map<string, boolean>();

/** Whether the server is on this machine or a private network. */
export function isLocal(baseURL: string): boolean {
  return cached(locals, baseURL, () => {
    const host = new URL(baseURL).hostname.replace(/^\[|\]$/g, '');
    return isIP(host) ? isPrivate(host) : PRIVATE_NAME.test(host);
  });
}

/** Whether the user runs the model, so that no provider's price list applies to it. */
export function isSelfHosted({
  name,
  baseURL,
  provider = '',
}: Pick<ModelOptions, 'name' | 'baseURL'> & { provider?: string }): boolean {
  const isNear = baseURL === undefined ? LOCAL_PROVIDER.test(provider) : isLocal(baseURL);
  return DOWNLOADED.test(name) || (isNear && !HOSTED_ONLY.test(name));
}

/** Anthropic's multipliers on every rate, which the price table lacks. The first row that matches in each group applies. */
const SURCHARGES: { when: NonNullable<Metered['service']>; model: RegExp; factor: number }[][] = [
  [
    { when: { speed: 'fast' }, model: /claude-opus-4[-.][67]/, factor: 6 },
    { when: { speed: 'fast' }, model: /claude/, factor: 2 },
  ],
  [{ when: { region: 'us' }, model: /claude/, factor: 1.1 }],
];

export function surchargeOf(name: string, service: NonNullable<Metered['service']>): number {
  const applies = ({ when, model }: (typeof SURCHARGES)[0][0]) =>
    model.test(name) && Object.entries(when).every(([key, value]) => service[key as keyof typeof when] === value);
  return SURCHARGES.reduce((product, group) => product * (group.find(applies)?.factor ?? 1), 1);
}

/** What a cache write costs beside plain input, when `pricingMap` does not say: for five minutes, and for an hour. */
export const CACHE_WRITE = { short: 1.25, long: 2, models: /claude/ };
