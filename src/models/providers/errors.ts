// What each provider's errors mean.

/** `crowded` is a server whose requests share memory that has run out. It is retried at a lower concurrency. */
export type Meaning =
  | 'credit_exhausted'
  | 'context_overflow'
  | 'rate_limited'
  | 'crowded'
  | 'server_error'
  | 'reply_malformed'
  | 'model_not_found'
  | 'auth_failed'
  | 'bad_request';

/** An error in a provider's own terms. */
export interface Complaint {
  status?: number;
  /** Its codes and its type, joined by spaces. */
  kind: string;
  message: string;
}

interface Rule {
  means: Meaning;
  status?: RegExp;
  kind?: RegExp;
  message?: RegExp;
}

/** A row matches if any of its patterns does, and the first match wins. */
const RULES: Rule[] = [
  {
    means: 'credit_exhausted',
    status: /402/,
    // 1113 is Z.ai's code, and `exceeded_current_quota_error` Moonshot's. Both come with the status 429.
    kind: /insufficient_quota|billing|spend_limit_(reached|exceeded)|exceeded_current_quota|credit_balance|\b1113\b/,
    // Not "exceeded your current quota", which is also how Gemini words a rate limit.
    message: /credit balance|insufficient (balance|credit|funds)|reached your specified (workspace )?API usage limit/i,
  },
  { means: 'crowded', message: /^context size has been exceeded|maximum pending requests exceeded|KV cache is full/i },
  {
    means: 'context_overflow',
    status: /413/,
    kind: /context_length|context_size|context_window/,
    // One request that is over the whole allowance for a minute. Waiting would not help.
    message: /^request too large for/i,
  },
  { means: 'rate_limited', status: /429/, kind: /rate_limit|RESOURCE_EXHAUSTED/ },
  {
    means: 'context_overflow',
    message:
      /context (length|window|size|limit)|(prompt|input) (is )?too long|input token count.*exceeds|maximum prompt length|model token limit|prompt exceeds max length|range of input length|reduce the length of the messages/i,
  },
  { means: 'reply_malformed', kind: /tool_use_failed|output_parse_failed|json_validate_failed/ },
  // Local servers give these the status 500.
  {
    means: 'bad_request',
    message: /(image|audio) input is not supported|unsupported content\[\]\.type|missing data required for image/i,
  },
  { means: 'server_error', status: /5..|408|409/ },
  { means: 'model_not_found', status: /404/, kind: /model_not_found|not_found_error/ },
  {
    means: 'auth_failed',
    status: /401|403/,
    kind: /authentication|permission|api_key/,
    message: /(valid|incorrect) api key|api key not valid/i,
  },
  {
    means: 'model_not_found',
    message: /\bmodel\b.{0,80}(not found|not exist)|(invalid|unknown|not a valid|no such) model/i,
  },
  // A Responses stream reports these with no status.
  { means: 'bad_request', status: /[34]../, kind: /invalid_|image|policy|data_residency|content_filter/ },
  { means: 'server_error', kind: /overloaded|server_error|api_error/ },
];

export function meaningOf({ status, kind, message }: Complaint): Meaning | undefined {
  const matches = (rule: Rule) =>
    rule.status?.test(`${status}`) || rule.kind?.test(kind) || rule.message?.test(message);
  return RULES.find(matches)?.means;
}

/** Denials that a new key would not cure. The first row that matches gives the advice. */
export const DENIALS: [RegExp, string][] = [
  [/\bIP\b|ip_not_authorized/, "this machine's IP address is not on the account's allow list"],
  [/region|country|territory|location/i, 'the provider does not serve this region'],
  [/permission|scope|verif|member of an organization|access to/i, 'the account or its key lacks a permission'],
];

/** Matches the errors with which text-only servers reject a request with an image or a file in it. */
export const BLAMES_ATTACHMENT =
  /(?<![a-z])(image|file|pdf|document|vision|media)s?(?![a-z])|modal|(media|mime).?type|content(\[\])?\W+(\d+\W+)?(type|must be a string)|invalid (message format|content type)/i;

const NAMES_LIMIT = /max_?(new_|completion_|output_?)?tokens|(completion|output) tokens|in the (completion|output)/i;
const TOO_HIGH = /too (large|big|high)|less than|at most|<=|between|exceed|\brange|maximum|fewer|above/i;

/** Whether the error says that the request's output limit is more than the model, or its window, can give. */
export function refusesLimit(message: string): boolean {
  return NAMES_LIMIT.test(message) && TOO_HIGH.test(message) && !/^request too large for/i.test(message);
}

/** By how many tokens one request is over the allowance for a minute, which at OpenAI and Groq counts its output limit. */
export function tokensOverAllowance(message: string): number | undefined {
  const [, allowed, requested] = /^request too large for.*Limit (\d+), Requested (\d+)/i.exec(message) ?? [];
  return allowed ? Number(requested) - Number(allowed) : undefined;
}
