// Matching enter and exit data on a chained member leave no link of the chain present.
#include "../../check.h"
typedef struct Link { int value; struct Link *next; } Link;
int main(void) {
  Link d = {4, 0}, c = {3, &d}, b = {2, &c}, a = {1, &b};
#pragma omp target enter data map(to : a.next->next->next->value)
  CHECK(omp_target_is_present(&d.value, 0));
#pragma omp target exit data map(from : a.next->next->next->value)
  CHECK(!omp_target_is_present(&a.next, 0) && !omp_target_is_present(&b.next, 0));
  CHECK(!omp_target_is_present(&c.next, 0) && !omp_target_is_present(&d.value, 0));
}
