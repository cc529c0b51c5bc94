// A team's threads share its tasks, with dependences, groups, loops, reductions and events.
#include "../../check.h"

#pragma omp begin declare target
static long fibonacci(int n) {
  long a, b;
  if (n < 2) return n;
#pragma omp task shared(a) final(n < 8)
  a = fibonacci(n - 1);
#pragma omp task shared(b) untied if (n % 3)
  {
#pragma omp taskyield
    b = fibonacci(n - 2);
  }
#pragma omp taskwait
  return a + b;
}

// Counts its live copies.
struct Counted {
  int *live;
  Counted(int *live) : live(live) { __atomic_fetch_add(live, 1, __ATOMIC_RELAXED); }
  Counted(const Counted &other) : Counted(other.live) {}
  ~Counted() { __atomic_fetch_sub(live, 1, __ATOMIC_RELAXED); }
};

static bool dependences() {
  long chain = 0, readers = 0, exclusive = 0;
  bool is_right = true;
  for (int round = 0; round < 50; round++) {
#pragma omp task depend(inout : chain) shared(chain, readers, is_right)
    is_right &= chain++ == round && readers == 3 * round;
    for (int reader = 0; reader < 3; reader++) {
#pragma omp task depend(in : chain) shared(chain, readers)
      __atomic_fetch_add(&readers, chain == round + 1, __ATOMIC_RELAXED);
#pragma omp task depend(mutexinoutset : exclusive) shared(exclusive)
      exclusive++;
    }
  }
#pragma omp taskwait depend(in : exclusive)
  bool was_exclusive = exclusive == 150;
  long set = 0;
  omp_depend_t object;
#pragma omp depobj(object) depend(inoutset : set)
  for (int member = 0; member < 5; member++)
#pragma omp task depend(depobj : object) shared(set)
    __atomic_fetch_add(&set, 1, __ATOMIC_RELAXED);
#pragma omp task depend(inout : omp_all_memory) shared(set, readers, is_right)
  is_right &= set++ == 5 && readers == 150;
#pragma omp task depend(in : set) shared(set, is_right) if (0)
  is_right &= set == 6;
  return is_right && was_exclusive;
}

static bool loops() {
  long sum = 0, last = 0;
  int live = 0, tasks = 0, fresh = 1;
  {
    Counted counted(&live);
#pragma omp taskloop grainsize(7) reduction(+ : sum) lastprivate(last) firstprivate(counted)
    for (int i = 1000; i > 0; i -= 2) sum += i * (*counted.live > 0), last = i;
  }
#pragma omp taskloop num_tasks(13) firstprivate(fresh) shared(tasks)
  for (unsigned i = 0; i < 100; i++) __atomic_fetch_add(&tasks, fresh, __ATOMIC_RELAXED), fresh = 0;
#pragma omp taskloop shared(tasks)
  for (int i = 0; i < live; i++) tasks = -1;
  return sum == 250500 && last == 2 && live == 0 && tasks == 13;
}

static bool groups_and_events() {
  int sum = 0, value = 0, seen = 0;
#pragma omp taskgroup task_reduction(+ : sum)
  for (int i = 0; i < 600; i++)
#pragma omp task in_reduction(+ : sum)
  {
    sum++;
#pragma omp task in_reduction(+ : sum)
    sum++;
  }
  omp_event_handle_t event;
#pragma omp task detach(event) depend(out : value)
  {}
#pragma omp task depend(in : value) shared(value, seen)
  seen = value;
  value = 5;
  omp_fulfill_event(event);
#pragma omp taskwait
  return sum == 1200 && seen == 5;
}
#pragma omp end declare target

int main() {
  for (int threads : (int[]){1, 2, 9}) {
    int right = 0, by_modifier = 0, at_end = 0, arrived = 0;
#pragma omp target parallel num_threads(threads) map(right, at_end, arrived) reduction(task, + : by_modifier)
    {
#pragma omp single
      right = (fibonacci(18) == 2584) + dependences() + loops() + groups_and_events();
#pragma omp task in_reduction(+ : by_modifier)
      by_modifier += 2;
      // These end only if every thread takes one, at the barrier.
#pragma omp single
      for (int task = 0; task < threads; task++)
#pragma omp task
      {
        __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
        while (__atomic_load_n(&arrived, __ATOMIC_RELAXED) < threads) {
#pragma omp flush
        }
      }
    }
    // The end of a region is a barrier too.
#pragma omp target parallel num_threads(threads) map(at_end)
#pragma omp masked filter(threads - 1)
    for (int task = 0; task < 1000; task++)
#pragma omp task
#pragma omp atomic
      at_end++;
    CHECK(right == 4 && by_modifier == 2 * threads && at_end == 1000);
  }
}
