// The common call of a compiled function, on NumPy arrays, without the cost of ctypes. This
// extension links no MLIR, so a saved model can use it, and keeps to the stable ABI of Python 3.11.
#define Py_LIMITED_API 0x030B0000
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>

#include "lib/CAPI/Interrupt.h"

#include <stdlib.h>

/// Copying a smaller result costs less than allocating its memory again in the next call.
enum { FEW_ARGUMENTS = 8, SMALLEST_DETACHED = 1 << 14 };

/// What Python packs for one function.
typedef struct Entry {
  __typeof__(rx_invoke) *invoke;
  __typeof__(rx_finish) *finish;
  __typeof__(rx_detach) *detach;
  __typeof__(rx_stop) *stop;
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

typedef struct Argument {
  RxValue value;
  int64_t dims[NPY_MAXDIMS];
} Argument;

static bool describe(PyObject *object, int64_t dtype, bool isWritten, Argument *argument) {
  PyArrayObject *array = (PyArrayObject *)object;
  if (!PyArray_CheckExact(object) || PyArray_TYPE(array) != numpyTypes[dtype] ||
      !PyArray_ISCARRAY_RO(array) || (isWritten && !PyArray_ISWRITEABLE(array)))
    return false;
  // Another thread may reshape the array while the call runs.
  for (int axis = 0; axis < PyArray_NDIM(array); ++axis)
    argument->dims[axis] = PyArray_DIM(array, axis);
  argument->value =
      (RxValue){RX_ARRAY, (int32_t)dtype, PyArray_NDIM(array), argument->dims, PyArray_DATA(array)};
  return true;
}

/// Null, with an exception set, after Ctrl-C.
static RxCall *call(const Entry *entry, const RxValue *arguments, RxKernelTime *profile) {
  Interruptible running = {entry->stop, entry->instance, NULL};
  bool isInterruptible = beginInterruptible(&running);
  PyThreadState *state = PyEval_SaveThread();
  RxCall *made = entry->invoke(entry->instance, entry->function, arguments, profile);
  PyEval_RestoreThread(state);
  if (!isInterruptible || !endInterruptible(&running))
    return made;
  if (made)
    entry->finish(made);
  return NULL;
}

/// False for arguments that need the general path.
static bool invoke(const Entry *entry, PyObject *tuple, Argument *arguments, RxValue **items,
                   RxCall **made) {
  for (int64_t index = 0; index < entry->count; ++index) {
    items[index] = &arguments[index].value;
    if (!describe(PyTuple_GetItem(tuple, index), entry->facts[index],
                  entry->facts[entry->count + index], &arguments[index]))
      return false;
  }
  *made = call(entry, &(RxValue){RX_TUPLE, 0, entry->count, NULL, items}, NULL);
  return true;
}

static bool isPlainArray(const RxValue *value) {
  return value->kind == RX_ARRAY && value->dtype != RX_BFLOAT16;
}

static bool isPlain(const RxValue *value) {
  for (int64_t index = 0; value->kind == RX_TUPLE && index < value->rank; ++index)
    if (!isPlainArray(((RxValue **)value->data)[index]))
      return false;
  return value->kind == RX_TUPLE || isPlainArray(value);
}

static void freeBlock(PyObject *capsule) { free(PyCapsule_GetPointer(capsule, NULL)); }

static PyObject *toArray(const Entry *entry, RxCall *made, RxObject *object) {
  const RxValue *value = &object->value;
  PyObject *view = PyArray_SimpleNewFromData((int)value->rank, value->dims,
                                             numpyTypes[value->dtype], value->data);
  if (!view)
    return NULL;
  bool isLarge = PyArray_NBYTES((PyArrayObject *)view) >= SMALLEST_DETACHED;
  void *block = isLarge ? entry->detach(made, object) : NULL;
  if (!block) {
    PyObject *copy = PyArray_NewCopy((PyArrayObject *)view, NPY_CORDER);
    Py_DECREF(view);
    return copy;
  }
  PyObject *owner = PyCapsule_New(block, NULL, freeBlock);
  if (!owner)
    free(block);
  if (!owner || PyArray_SetBaseObject((PyArrayObject *)view, owner))
    Py_CLEAR(view);
  return view;
}

static PyObject *toResult(const Entry *entry, RxCall *made) {
  const RxValue *value = &made->result->value;
  if (value->kind != RX_TUPLE)
    return toArray(entry, made, made->result);
  PyObject *tuple = PyTuple_New(value->rank);
  for (int64_t index = 0; tuple && index < value->rank; ++index) {
    PyObject *item = toArray(entry, made, ((RxObject **)value->data)[index]);
    if (item)
      PyTuple_SetItem(tuple, index, item);
    else
      Py_CLEAR(tuple);
  }
  return tuple;
}

/// `run(entry, arguments)` gives None for arguments that need the general path, the result if that
/// is an array or a tuple of them, and otherwise the address of the unfinished `RxCall`.
static PyObject *run(PyObject *self, PyObject *const *given, Py_ssize_t count) {
  (void)self;
  if (count != 2 || !PyBytes_Check(given[0]) || !PyTuple_Check(given[1]))
    return PyErr_Format(PyExc_TypeError, "expected an entry and a tuple");
  const Entry *entry = (const Entry *)PyBytes_AsString(given[0]);
  if (PyTuple_Size(given[1]) != entry->count)
    return Py_NewRef(Py_None);
  RxCall *made = NULL;
  bool hasRun;
  if (entry->count <= FEW_ARGUMENTS) {
    Argument arguments[FEW_ARGUMENTS];
    RxValue *items[FEW_ARGUMENTS];
    hasRun = invoke(entry, given[1], arguments, items, &made);
  } else {
    Argument *arguments = malloc((size_t)entry->count * (sizeof(Argument) + sizeof(RxValue *)));
    hasRun = arguments &&
             invoke(entry, given[1], arguments, (RxValue **)(arguments + entry->count), &made);
    free(arguments);
  }
  if (!hasRun)
    return Py_NewRef(Py_None);
  if (!made && PyErr_Occurred())
    return NULL;
  if (!made || !made->result || made->deviceCopies || made->bufferCopies ||
      !isPlain(&made->result->value))
    return PyLong_FromVoidPtr(made);
  PyObject *result = toResult(entry, made);
  entry->finish(made);
  return result;
}

/// `run_encoded(entry, arguments, profile)` takes two addresses, and gives that of the `RxCall`.
static PyObject *runEncoded(PyObject *self, PyObject *given) {
  (void)self;
  PyObject *entry, *arguments, *profile;
  if (!PyArg_ParseTuple(given, "SO!O!", &entry, &PyLong_Type, &arguments, &PyLong_Type, &profile))
    return NULL;
  RxCall *made = call((const Entry *)PyBytes_AsString(entry), PyLong_AsVoidPtr(arguments),
                      PyLong_AsVoidPtr(profile));
  return !made && PyErr_Occurred() ? NULL : PyLong_FromVoidPtr(made);
}

PyMODINIT_FUNC PyInit_fast_call(void) {
  static PyMethodDef methods[] = {{"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
                                  {"run_encoded", runEncoded, METH_VARARGS, NULL},
                                  {0}};
  static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "fast_call", .m_methods = methods};
  import_array();
  return PyModule_Create(&module);
}
