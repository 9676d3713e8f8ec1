import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { WebSocket, WebSocketServer } from 'ws';

export interface Hop {
  /** Sends a frame on, or back to where this one came from. */
  pass(frame?: object): void;
  answer(frame: object): void;
  cut(): void;
}

type Rule = (frame: any, hop: Hop) => void;

/** Stands where the WebSocket API would, and lets a test lose, repeat, delay or cut what goes through. */
export async function startRelay(brokerUrl: string) {
  const cuts = new Set<() => void>();
  const sockets = new WebSocketServer({ noServer: true });
  const server = createServer();
  const relay = {
    url: '',
    up: ((_, hop) => hop.pass()) as Rule,
    down: ((_, hop) => hop.pass()) as Rule,
    refuse: false,
    connections: 0,
    /** Everything that clients have sent, with its size. */
    sent: [] as any[],
    open: () => sockets.clients.size,
    cut: () => cuts.forEach((cut) => cut()),
    async close() {
      relay.cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };

  server.on('upgrade', (request, tcp, head) => {
    tcp.on('error', () => {});
    if (relay.refuse) return void tcp.destroy();
    const { searchParams } = new URL(request.url!, brokerUrl);
    const path = searchParams.get('pulsarPath');
    searchParams.delete('pulsarPath');
    const { authorization } = request.headers;
    const broker = new WebSocket(`${brokerUrl}${path}?${searchParams.toString()}`, {
      headers: authorization ? { authorization } : {},
    });
    const cut = () => {
      cuts.delete(cut);
      tcp.destroy();
      broker.terminate();
    };
    cuts.add(cut);
    broker.on('error', cut);
    broker.on('unexpected-response', (_, response) => {
      tcp.write(`HTTP/1.1 ${response.statusCode} Refused\r\nConnection: close\r\n\r\n`);
      response.pipe(tcp);
    });
    broker.on('open', () =>
      sockets.handleUpgrade(request, tcp, head, (client) => {
        relay.connections++;
        client.on('error', cut);
        for (const [from, to, way] of [
          [client, broker, 'up'],
          [broker, client, 'down'],
        ] as const) {
          from.on('close', (code) => (code === 1006 ? cut() : to.close(1000)));
          from.on('message', (data: Buffer) => {
            const frame = JSON.parse(data.toString());
            if (way === 'up') relay.sent.push({ ...frame, bytes: data.length });
            relay[way](frame, {
              pass: (other = frame) => to.send(JSON.stringify(other)),
              answer: (reply) => from.send(JSON.stringify(reply)),
              cut,
            });
          });
        }
      }),
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  relay.url = `ws://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return relay;
}

/** Applies `act` to the first `times` frames of a type, and passes everything else. */
export function first(type: string, act: Rule, times = 1): Rule {
  return (frame, hop) => (frame.type === type && times-- > 0 ? act(frame, hop) : hop.pass());
}
