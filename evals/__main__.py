"""`python -m evals`"""

from evals.commands import crossval, score
from tools.command import new_app, run_app

app = new_app("evals", "Measure models and their results.")
app.command(score)
app.command(crossval)

if __name__ == "__main__":
    run_app(app)
