// A virtual call on an object that the host built.
struct Shape {
  virtual int corners() const { return 4; }
};

int main() {
  Shape *shape = new Shape;
  int corners = 0;
#pragma omp target map(to : shape[0 : 1]) map(from : corners)
  corners = shape->corners();
  return corners != 4;
}
