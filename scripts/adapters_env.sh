#!/bin/sh
# Makes build/adapters: the SDK's wheel beside the agent frameworks, with no server and no Django.
# The OpenAI Agents SDK and one of our apps share the import name `agents`, so .venv cannot hold them.
set -eu
cd "$(dirname "$0")/.."
ENV=build/adapters
UV=.venv/bin/uv

if [ -f $ENV/stamp ] &&
    [ -z "$(find sdk/stateward sdk/*.* scripts/adapters_env.sh -name __pycache__ -prune -o -newer $ENV/stamp -print)" ]; then
    exit 0
fi

install() {
    # uv is much faster, but only pip reads a mirror from pip.conf.
    $UV pip install --quiet --compile-bytecode --reinstall-package stateward-sdk --python $ENV/bin/python "$@" || {
        .venv/bin/python -m pip --python $ENV/bin/python uninstall --quiet --yes stateward-sdk
        .venv/bin/python -m pip --python $ENV/bin/python install --quiet "$@"
    }
}

echo "Installing the SDK's wheel and the agent frameworks into $ENV" >&2
[ -x $ENV/bin/python ] || .venv/bin/python -m venv --without-pip $ENV
rm -rf $ENV/stamp $ENV/wheel
$UV build --quiet --wheel --python .venv/bin/python --out-dir $ENV/wheel sdk ||
    .venv/bin/python -m pip wheel --quiet --no-deps --wheel-dir $ENV/wheel ./sdk
install -c sdk/constraints.txt "$(echo $ENV/wheel/*.whl)[langgraph,langchain,pydantic-ai,openai-agents,dev]"
touch $ENV/stamp
