/** A line chart as SVG. It has a background of its own, so that it reads on light and dark pages. */

export interface Axis {
  readonly title: string;
  /** Rising. The first and the last are the axis's ends. */
  readonly ticks: readonly number[];
  readonly logarithmic?: boolean;
  readonly format?: (value: number) => string;
}

export interface Series {
  readonly name: string;
  readonly points: readonly (readonly [x: number, y: number])[];
  /** A line to compare with: grey, dashed, and without marks. */
  readonly reference?: boolean;
}

const [WIDTH, HEIGHT] = [760, 380];
const BOX = { left: 78, right: WIDTH - 190, top: 48, bottom: HEIGHT - 56 };
// These stay apart for readers who confuse red and green.
const COLOURS = ['#0072b2', '#d55e00', '#009e73'];
const [INK, GREY, GRID] = ['#222', '#666', '#e4e4e4'];
const LABEL_HEIGHT = 16;

function scaleOf({ ticks, logarithmic }: Axis, from: number, to: number): (value: number) => number {
  const warp = logarithmic ? Math.log : (value: number): number => value;
  const [low, high] = [warp(ticks[0]!), warp(ticks.at(-1)!)];
  return (value) => Math.round(from + ((warp(value) - low) / (high - low)) * (to - from));
}

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${x}" y="${y}" ${attributes}>${content.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`;
}

/** From 0 to just past `most`, in steps of 1, 2 or 5 times a power of ten. */
export function ticksTo(most: number): number[] {
  const power = 10 ** Math.floor(Math.log10(most / 6));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => most / size <= 6)!;
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, n) => n * step);
}

export function plot(title: string, across: Axis, up: Axis, series: readonly Series[]): string {
  const [x, y] = [scaleOf(across, BOX.left, BOX.right), scaleOf(up, BOX.bottom, BOX.top)];
  const label = ({ format }: Axis, value: number): string => format?.(value) ?? value.toLocaleString('en-US');
  const middle = (BOX.top + BOX.bottom) / 2;
  const parts = [
    `<rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    text(16, 26, title, 'font-size="15" font-weight="bold"'),
    ...up.ticks.flatMap((tick) => [
      `<path d="M${BOX.left} ${y(tick)}H${BOX.right}" stroke="${GRID}"/>`,
      text(BOX.left - 8, y(tick) + 4, label(up, tick), 'text-anchor="end"'),
    ]),
    ...across.ticks.map((tick) =>
      text(x(tick), BOX.bottom + 20, label(across, tick), 'text-anchor="middle"'),
    ),
    text((BOX.left + BOX.right) / 2, HEIGHT - 12, across.title, `text-anchor="middle" fill="${GREY}"`),
    text(18, middle, up.title, `text-anchor="middle" fill="${GREY}" transform="rotate(-90 18 ${middle})"`),
  ];
  const taken: { x: number; y: number }[] = [];
  series.forEach(({ name, points, reference }, at) => {
    const colour = reference ? GREY : COLOURS[at % COLOURS.length]!;
    const places = points.map(([a, b]) => ({ x: x(a), y: y(b) }));
    const path = places.map((place) => `${place.x} ${place.y}`).join('L');
    const style = reference ? 'stroke-dasharray="5 4"' : 'stroke-width="2"';
    parts.push(`<path d="M${path}" fill="none" stroke="${colour}" ${style}/>`);
    if (!reference)
      parts.push(...places.map((p) => `<circle cx="${p.x}" cy="${p.y}" r="3.5" fill="${colour}"/>`));
    const end = { x: places.at(-1)!.x + 10, y: places.at(-1)!.y + 4 };
    while (taken.some((other) => Math.abs(other.x - end.x) < 100 && Math.abs(other.y - end.y) < LABEL_HEIGHT))
      end.y--;
    taken.push(end);
    parts.push(text(end.x, end.y, name, `fill="${colour}"`));
  });
  const frame = `viewBox="0 0 ${WIDTH} ${HEIGHT}" width="${WIDTH}" font-family="sans-serif" font-size="13" fill="${INK}"`;
  return `<svg xmlns="http://www.w3.org/2000/svg" role="img" ${frame}>\n${parts.join('\n')}\n</svg>\n`;
}
