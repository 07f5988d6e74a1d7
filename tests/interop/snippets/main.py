"""Takes the code from the served /auth.md, and writes with the paths that it makes."""

import json
import re
import subprocess
import sys
from pathlib import Path

from harness import Client, Server

SEED = "01" * 32
DID = "did:key:z6Mkon3Necd6NkkyfoGoHxid2znGc59LU3K7mubaRcFbLfLX"

# Each text as typed, and as the server stores it.
TEXTS = {
    "hello bob": "hello bob",
    " two\r\nlines\u200b|100% a/b?c#d+e\u3000": "two  lines |100% a/b?c#d+e",
    "задача 語 \U0001f600 \U000e0041x": "задача 語 \U0001f600  x",
}

# The command of each language, and the line that calls its snippet.
LANGUAGES = {
    "python": (
        [sys.executable, "-c"],
        "print(say_path(bytes.fromhex('{seed}'), '{name}', {text}), set_path(bytes.fromhex('{seed}'), '{name}', {text}))",
    ),
    "js": (
        ["node", "--input-type=module", "-e"],
        "console.log(...[sayPath, setPath].map((path) => path(Buffer.from('{seed}', 'hex'), '{name}', {text})));",
    ),
}


# The linter and the type checker of each language, which find the snippet in the file that they name last.
LINTS = {
    "python": [
        [sys.executable, "-m", "ruff", "check", "--quiet", "--no-cache", "sign.py"],
        [sys.executable, "-m", "mypy", "--strict", "sign.py"],
    ],
    "js": [
        ["node_modules/.bin/eslint", "--max-warnings=0", "sign.js"],
        ["node_modules/.bin/tsc", "--checkJs", "--strict", "--noEmit", "--types", "node", "sign.js"],
    ],
}


def lint(folder, language, snippet):
    for command in LINTS[language]:
        Path(folder, command[-1]).write_text(snippet)
        subprocess.run(command, cwd=folder, check=True)


def check(client, language, snippet):
    command, call = LANGUAGES[language]
    for number, (typed, stored) in enumerate(TEXTS.items()):
        name = f"{language}-{number}"
        program = snippet + call.format(seed=SEED, name=name, text=json.dumps(typed, ensure_ascii=False))
        say_path, set_path = subprocess.check_output([*command, program], text=True).split()
        posted = client.fetch(f"{say_path}?format=json").json()["posted"]
        assert (posted["from"], posted["text"]) == (DID, stored), posted
        client.fetch(set_path).expect(200)
        assert client.fetch(f"/kv/{DID}/{name}?format=raw").text == stored
    print(f"{language}: {len(TEXTS)} messages and {len(TEXTS)} notes were accepted")


def main():
    with Server() as server, Client(server.address) as client:
        snippets = dict(re.findall(r"```(\w+)\n(.*?)```", client.fetch("/auth.md").text, re.DOTALL))
        assert snippets.keys() == LANGUAGES.keys(), snippets.keys()
        for language, snippet in snippets.items():
            lint(sys.argv[1], language, snippet)
            check(client, language, snippet)


main()
