/**
 * The messages in one `-m`. As in pulsar-client, the separator is a comma unless one is given, and empty parts at
 * the end are dropped. Unlike there, the default does not cut a JSON document into pieces that nobody can read.
 */
export function splitMessages(text: string, separator?: string): string[] {
  if (separator === '' || (separator === undefined && isJsonDocument(text))) return [text];
  const parts = text.split(separator ?? ',');
  while (parts.length > 1 && parts.at(-1) === '') parts.pop();
  return parts;
}

function isJsonDocument(text: string): boolean {
  try {
    return typeof JSON.parse(text) === 'object';
  } catch {
    return false;
  }
}
