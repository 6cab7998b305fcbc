# liblinalgd and liblinalgd-preload.so. Both appear beside the server in the build folder.

pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

file(GLOB sources CONFIGURE_DEPENDS client/*.c common/*.c)
add_library(client SHARED ${sources})
target_link_libraries(client PRIVATE PkgConfig::CURL PkgConfig::JANSSON Threads::Threads)
set_target_properties(client PROPERTIES OUTPUT_NAME linalgd VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR} PUBLIC_HEADER linalgd.h)

# It loads the client only when it needs it, from its own folder or else the system's.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS preload/*.c common/*.c)
add_library(preload SHARED ${sources})
add_dependencies(preload client)
target_compile_definitions(preload PRIVATE CLIENT_LIBRARY="liblinalgd.so.${PROJECT_VERSION_MAJOR}")
target_link_libraries(preload PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(preload PROPERTIES OUTPUT_NAME linalgd-preload INSTALL_RPATH $ORIGIN
                      BUILD_WITH_INSTALL_RPATH ON)

file(RELATIVE_PATH to_prefix /${CMAKE_INSTALL_LIBDIR}/pkgconfig /)
configure_file(linalgd.pc.in linalgd.pc @ONLY)
install(TARGETS client preload)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/linalgd.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
