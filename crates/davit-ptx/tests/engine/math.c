// Each thread replaces the eight copies of its number by functions of it.
double __nv_sin(double), __nv_log(double), __nv_pow(double, double), __nv_atan(double);
double __nv_cbrt(double);
float __nv_cosf(float), __nv_expf(float), __nv_log1pf(float);

__attribute__((nvptx_kernel)) void math(double (*rows)[8]) {
  double *row = rows[__nvvm_read_ptx_sreg_tid_x()], x = row[0];
  row[0] = __nv_sin(x);
  row[1] = __nv_log(x);
  row[2] = __nv_pow(x, 0.3);
  row[3] = __nv_atan(x);
  row[4] = __nv_cbrt(x);
  row[5] = __nv_cosf(x);
  row[6] = __nv_expf(-x);
  row[7] = __nv_log1pf(x);
}
