export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

export interface ToolCall {
  id: string;
  name: string;
  /** JSON text as the model wrote it, which may not parse. */
  arguments: string;
}

export interface SystemMessage {
  role: 'system';
  content: string;
}

/** A PDF, or a text file in UTF-8. */
export interface MessageFile {
  name: string;
  mediaType: string;
  /** In base64. */
  data: string;
}

/** What a prompt or a tool's result carries beside its text. */
export interface Attachments {
  /** `http(s):` or `data:` URLs. */
  images?: string[];
  files?: MessageFile[];
}

export interface UserMessage extends Attachments {
  role: 'user';
  content: string;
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

export interface ToolMessage extends Attachments {
  role: 'tool';
  callId: string;
  name: string;
  content: string;
  isError?: boolean;
  author?: string;
}

/** Rookery never changes a message once it is made, so a message may key a cache. */
export type Message = SystemMessage | UserMessage | AssistantMessage | ToolMessage;

export function hasAttachments(message: Message | undefined): message is UserMessage | ToolMessage {
  const { images, files } = (message ?? {}) as Attachments;
  return Boolean(images?.length || files?.length);
}

/** The most images and files that one request holds, and so the most that one tool's result may have. */
export const MAX_ATTACHMENTS = 20;
