import { execFile } from 'node:child_process';
import { mkdir, readdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { LIBRARIES } from './bundles.ts';
import { ROOT } from './root.ts';

/**
 * Writes each declaration twice, as `.d.ts` and `.d.cts`: TypeScript takes a file's module format from
 * its extension, and refuses an ES module's types to a CommonJS importer.
 */
export async function emitDeclarations(out: string, work: string): Promise<void> {
  const emitted = join(work, 'declarations');
  await runCompiler(work, emitted);
  const entries = Object.entries(LIBRARIES);
  const files = (await readdir(emitted, { recursive: true })).filter((file) => file.endsWith('.d.ts'));
  for (const [types, code] of [
    ['.d.ts', '.js'],
    ['.d.cts', '.cjs'],
  ] as const) {
    for (const file of files) {
      const text = await readFile(join(emitted, file), 'utf8');
      await write(
        join(out, 'types', file.replace(/\.d\.ts$/, types)),
        text.replaceAll(/(['"]\.{1,2}\/[^'"]+)\.ts(['"])/g, `$1${code}$2`),
      );
    }
    for (const [name, entry] of entries) {
      await write(
        join(out, name, `index${types}`),
        `export * from '../types/${entry.replace(/\.ts$/, code)}';\n`,
      );
    }
  }
}

async function runCompiler(work: string, outDir: string): Promise<void> {
  const project = join(work, 'tsconfig.json');
  await write(
    project,
    JSON.stringify({
      extends: join(ROOT, 'tsconfig.json'),
      compilerOptions: {
        noEmit: false,
        // Checking is `npm run typecheck`'s job.
        noCheck: true,
        declaration: true,
        emitDeclarationOnly: true,
        stripInternal: true,
        rootDir: ROOT,
        outDir,
        typeRoots: [join(ROOT, 'node_modules', '@types')],
      },
      include: [],
      files: Object.values(LIBRARIES).map((entry) => join(ROOT, entry)),
    }),
  );
  const tsc = join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc');
  await promisify(execFile)(process.execPath, [tsc, '--project', project]).catch(
    (error: { stdout?: string }) => {
      throw new Error(`Could not write the type declarations:\n${error.stdout}`, { cause: error });
    },
  );
}

async function write(file: string, text: string): Promise<void> {
  await mkdir(dirname(file), { recursive: true });
  await writeFile(file, text);
}
