"""What the Celery and RQ workers run."""

import os

from celery import Celery


def add(left, right):
    return left + right


def total(numbers):
    return sum(numbers)


def fail():
    raise ValueError("this job always fails")


def succeed_on_third_try(task):
    if task.request.retries < 2:
        raise task.retry(countdown=0.1)
    return task.request.retries


def celery_app(url):
    app = Celery("jobs", broker=url, backend=url)
    for function in (add, total, fail):
        app.task(function, name=function.__name__, shared=False)
    app.task(succeed_on_third_try, name="retry", bind=True, shared=False)
    return app


if __name__ == "__main__":
    celery_app(os.environ["SERVER_URL"]).worker_main(["worker", "--concurrency=2", "--without-mingle"])
