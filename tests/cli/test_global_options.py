import os

import archivetool


def test_version_option_prints_the_version(cli):
    assert cli("--version").stdout == f"archivetool {archivetool.__version__}\n"


def test_bash_completes_commands_and_options(cli):
    def complete(*words):
        environment = os.environ | {
            "_ARCHIVETOOL_COMPLETE": "complete_bash",
            "COMP_WORDS": " ".join(["archivetool", *words]),
            "COMP_CWORD": str(len(words)),
        }
        return cli(env=environment).stdout.split()

    assert complete("sca") == ["scan"]
    assert complete("scan", "--retry") == ["--retry-failed"]
