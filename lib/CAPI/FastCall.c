// The common call of a compiled function, on NumPy arrays, without the cost of ctypes. This
// extension links no MLIR, so a saved model can use it.
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>

#include "lib/Runtime/Runtime.h"

enum { MOST_ARGUMENTS = 32, MOST_COPIED_BYTES = 1 << 17 };

/// What Python packs for one function.
typedef struct Entry {
  __typeof__(rx_invoke) *invoke;
  __typeof__(rx_finish) *finish;
  RxInstance *instance;
  RxFunction function;
  int64_t count;
  /// For each parameter its dtype, and then for each whether it is written.
  int64_t facts[];
} Entry;

/// By `RxDType`.
static const int numpyTypes[] = {NPY_BOOL,   NPY_INT8,    NPY_INT16,  NPY_INT32,  NPY_INT64,
                                 NPY_UINT8,  NPY_UINT16,  NPY_UINT32, NPY_UINT64, NPY_FLOAT16,
                                 NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64};

static bool describe(PyObject *object, int64_t dtype, bool isWritten, RxValue *value,
                     int64_t *dims) {
  PyArrayObject *array = (PyArrayObject *)object;
  if (!PyArray_CheckExact(object) || PyArray_TYPE(array) != numpyTypes[dtype] ||
      !PyArray_ISCARRAY_RO(array) || (isWritten && !PyArray_ISWRITEABLE(array)))
    return false;
  // Another thread may reshape the array while the call runs.
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis)
    dims[axis] = PyArray_DIM(array, axis);
  *value = (RxValue){RX_ARRAY, (int32_t)dtype, PyArray_NDIM(array), dims, PyArray_DATA(array)};
  return true;
}

static bool isSmallArray(const RxValue *value) {
  if (value->kind != RX_ARRAY || value->dtype == RX_BFLOAT16)
    return false;
  double elements = 1;
  for (int64_t axis = 0; axis < value->rank; ++axis)
    elements *= value->dims[axis] ? (double)value->dims[axis] : 1;
  return elements * sizeof(double) < MOST_COPIED_BYTES;
}

/// `call(entry, arguments)` gives None for arguments that need the general path, the result if that
/// is one small array, and otherwise the address of the unfinished `RxCall`.
static PyObject *call(PyObject *self, PyObject *const *given, Py_ssize_t count) {
  (void)self;
  if (count != 2 || !PyBytes_Check(given[0]) || !PyTuple_Check(given[1]))
    return PyErr_Format(PyExc_TypeError, "expected an entry and a tuple");
  const Entry *entry = (const Entry *)PyBytes_AS_STRING(given[0]);
  if (entry->count > MOST_ARGUMENTS || PyTuple_GET_SIZE(given[1]) != entry->count)
    Py_RETURN_NONE;
  RxValue values[MOST_ARGUMENTS], *items[MOST_ARGUMENTS];
  int64_t dims[MOST_ARGUMENTS][NPY_MAXDIMS];
  for (int64_t index = 0; index < entry->count; ++index) {
    items[index] = &values[index];
    if (!describe(PyTuple_GET_ITEM(given[1], index), entry->facts[index],
                  entry->facts[entry->count + index], items[index], dims[index]))
      Py_RETURN_NONE;
  }

  RxValue arguments = {RX_TUPLE, 0, entry->count, NULL, items};
  PyThreadState *state = PyEval_SaveThread();
  RxCall *made = entry->invoke(entry->instance, entry->function, &arguments, NULL);
  PyEval_RestoreThread(state);
  if (!made || !made->result || made->deviceCopies || made->bufferCopies ||
      !isSmallArray(&made->result->value))
    return PyLong_FromVoidPtr(made);
  const RxValue *value = &made->result->value;
  PyObject *result = PyArray_SimpleNew((int)value->rank, value->dims, numpyTypes[value->dtype]);
  if (result && PyArray_SIZE((PyArrayObject *)result))
    memcpy(PyArray_DATA((PyArrayObject *)result), value->data,
           (size_t)PyArray_NBYTES((PyArrayObject *)result));
  entry->finish(made);
  return result;
}

PyMODINIT_FUNC PyInit_fast_call(void) {
  static PyMethodDef methods[] = {{"call", _PyCFunction_CAST(call), METH_FASTCALL, NULL}, {0}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "fast_call", .m_methods = methods};
  import_array();
  return PyModule_Create(&module);
}
