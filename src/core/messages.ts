export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

export interface ToolCall {
  id: string;
  name: string;
  /** JSON text as the model wrote it, which may not parse. */
  arguments: string;
}

interface SystemMessage {
  role: 'system';
  content: string;
}

export interface UserMessage {
  role: 'user';
  content: string;
  /** `http(s):` or `data:` URLs. */
  images?: string[];
  /** In a shared conversation, the engine whose round this is. */
  author?: string;
}

export interface AssistantMessage {
  role: 'assistant';
  content: string;
  toolCalls?: ToolCall[];
  reasoning?: string;
  /** Reasoning and signatures that the provider needs back. Opaque: keep it with the message. Never holds reply text. */
  providerData?: Json;
  author?: string;
}

export interface ToolMessage {
  role: 'tool';
  callId: string;
  name: string;
  content: string;
  isError?: boolean;
  author?: string;
}

/** Rookery never changes a message once it is made, so a message may key a cache. */
export type Message = SystemMessage | UserMessage | AssistantMessage | ToolMessage;
